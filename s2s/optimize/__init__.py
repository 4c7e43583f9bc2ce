"""Passes from IR to IR, one in each file. `simplify` runs those that every function gets."""
