"""Derivative rules: the table of scalar partials, and array functions written as plain loops."""
