"""The public functions: checks of what the caller passes, and the choice of tier."""
