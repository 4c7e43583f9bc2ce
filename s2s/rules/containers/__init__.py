"""The methods of lists and dicts that hold floats, in the supported language. They are never run, only lowered.

The names that start with an underscore are the primitives of `frontend.lists` and `frontend.dicts`.
"""
