"""s2s among other libraries. None of them is imported until it is used."""
