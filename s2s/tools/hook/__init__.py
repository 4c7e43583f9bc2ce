"""The import hook behind `s2s.derived`."""
