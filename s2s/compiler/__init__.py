"""Runs the passes in order, for each kind of derivative of a jitted function."""
