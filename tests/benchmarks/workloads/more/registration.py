"""Image registration by a dense flow: bilinear reads at clamped positions, and a smoothness term on the flow."""

import numpy as np
from numba import njit, prange


@njit
def sample(image, y, x):
    y = min(max(y, 0.0), image.shape[0] - 1.001)
    x = min(max(x, 0.0), image.shape[1] - 1.001)
    i, j = int(y), int(x)
    fy, fx = y - i, x - j
    top = image[i, j] + fx * (image[i, j + 1] - image[i, j])
    bottom = image[i + 1, j] + fx * (image[i + 1, j + 1] - image[i + 1, j])
    return top + fy * (bottom - top)


@njit(parallel=True)
def loss(flow, moving, fixed, stiffness):
    n, m = fixed.shape
    misfit = roughness = 0.0
    for i in prange(n):
        for j in range(m):
            misfit += (sample(moving, i + flow[i, j, 0], j + flow[i, j, 1]) - fixed[i, j]) ** 2
            for c in range(2):
                if i + 1 < n:
                    roughness += (flow[i + 1, j, c] - flow[i, j, c]) ** 2
                if j + 1 < m:
                    roughness += (flow[i, j + 1, c] - flow[i, j, c]) ** 2
    return misfit + stiffness * roughness


def inputs(rng, scale=1.0):
    n = max(16, int(900 * scale**0.5))
    y, x = np.mgrid[:n, :n]
    flow = 3 * np.stack([np.sin(x / 23), np.cos(y / 31)], axis=-1) + rng.normal(0, 0.2, (n, n, 2))
    moving = np.sin(x / 5) * np.cos(y / 7) + rng.normal(0, 0.1, (n, n))
    return flow, moving, np.sin(x / 5 + 0.3) * np.cos(y / 7 - 0.2), 0.05


@njit(parallel=True, fastmath=True, error_model="numpy")
def pull_back(gradient, flow, moving, fixed, stiffness):
    n, m = fixed.shape
    total = 0.0
    for row in prange(n):
        i = np.int64(row)
        above, below = max(i - 1, 0), min(i + 1, n - 1)
        for j in range(m):
            raw_y, raw_x = i + flow[i, j, 0], j + flow[i, j, 1]
            y, x = min(max(raw_y, 0.0), n - 1.001), min(max(raw_x, 0.0), m - 1.001)
            a, b = int(y), int(x)
            fy, fx = y - a, x - b
            upper, lower = moving[a, b + 1] - moving[a, b], moving[a + 1, b + 1] - moving[a + 1, b]
            top, bottom = moving[a, b] + fx * upper, moving[a + 1, b] + fx * lower
            residual = top + fy * (bottom - top) - fixed[i, j]
            d_y = residual * (bottom - top) if y == raw_y else 0.0
            d_x = residual * (upper + fy * (lower - upper)) if x == raw_x else 0.0
            left, right, roughness = max(j - 1, 0), min(j + 1, m - 1), 0.0
            for c in range(2):
                here = flow[i, j, c]
                down, across = flow[below, j, c] - here, flow[i, right, c] - here
                roughness += down * down + across * across
                bend = 2 * here - flow[above, j, c] - flow[i, left, c] - down - across
                gradient[i, j, c] = 2 * ((d_x if c else d_y) + stiffness * bend)
            total += residual * residual + stiffness * roughness
    return total


def by_hand(flow, moving, fixed, stiffness):
    gradient = np.empty_like(flow)
    return pull_back(gradient, flow, moving, fixed, stiffness), gradient
