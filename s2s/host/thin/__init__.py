"""The gradient of a thin wrapper round compiled code, for a fraction of the recorder's fixed cost.

def loss(x):
    buffer[:] = 0
    calls[0] += 1
    return misfit(np.exp(x), buffer) / n + 0.1 * x @ x

Such a function has no loop and overwrites nothing active, so its values are known by identity and need no copies or
shadows. Its effects are kept in a journal. At anything unusual they are undone, and the recorder takes the call.
"""


class Unusual(Exception):
    """The function does more than a thin wrapper may."""
