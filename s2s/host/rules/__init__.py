"""What the recorder knows of Python, NumPy and SciPy. A library function that is written in Python needs no entry."""
