"""Scheduling for each target, and the way from source to machine code."""
