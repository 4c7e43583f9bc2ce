"""From IR to Python source. `module.emit` is the way in."""
