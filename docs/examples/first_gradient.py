"""Prints the adjoint of a heat equation that overwrites its state, then uses the gradient to recover a diffusivity."""

import numpy as np
from numba import njit

import s2s


@njit
def diffuse(u, diffusivity, steps):
    for _ in range(steps):
        for i in range(1, u.size - 1):
            u[i] += diffusivity * (u[i - 1] - 2 * u[i] + u[i + 1])


@njit
def misfit(diffusivity, start, measured):
    u = start.copy()
    diffuse(u, diffusivity, 20)
    total = 0.0
    for i in range(u.size):
        total += (u[i] - measured[i]) ** 2
    return total


start = np.exp(-(np.linspace(-4, 4, 40) ** 2))
measured = start.copy()
diffuse(measured, 0.3, 20)

print(s2s.source(misfit, 0.1, start, measured))

guess, gradient = 0.1, s2s.grad(misfit)
for _ in range(40):
    guess -= 0.1 * gradient(guess, start, measured)
print(f"diffusivity: found {guess:.4f}, true 0.3000")
