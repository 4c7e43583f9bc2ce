"""Generated modules that people commit."""
