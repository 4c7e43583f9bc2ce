"""Tools to store, read and check a derivative."""
