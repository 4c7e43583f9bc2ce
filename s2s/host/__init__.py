"""The recorder for plain Python.

A function is rewritten (`rewrite`) so that its calls, operators and stores pass through hooks (`syntax`, `calls`). Each
derivative in progress is a `Level`, which knows the active arrays by their memory and the active scalars by identity.
Values are never wrapped. Levels stack: an inner one does all its arithmetic through the one below, so a rule that is
written once in plain NumPy serves every mode and order.
"""
