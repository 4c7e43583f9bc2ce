"""The kernels of the conformance groups `cuda` and `motivating`, each with a launch of any size."""

import math

import numpy as np
from numba import cuda, float64

from tests.cuda.cases import Launch, case, cover

BLOCK, TILE, THREADS = 3, 2, 4
PADDED = BLOCK + 2


@cuda.jit
def peaks(record, load, group):
    i = cuda.grid(1)
    if i < load.size:
        cuda.atomic.max(record, group[i], load[i] * load[i])


@case(peaks)
def _(rng, n):
    load = rng.uniform(0.5, 1.5, n)
    load[rng.choice(n, 3, replace=False)] = 2.0, 2.2, 2.4  # so that no two near the top swap places under a small step
    return Launch(*cover(n, 4), (np.array([0.1, 9.0]), load, np.arange(n) % 7 // 6))


@cuda.jit
def project(image, angles, sinogram):
    row, col = cuda.grid(2)
    if row < image.shape[0] and col < image.shape[1]:
        x, y = col - 0.8, row - 1.1
        for a in range(angles.shape[0]):
            position = x * math.cos(angles[a]) + y * math.sin(angles[a]) + 2.4
            cell = int(math.floor(position))
            fraction = position - cell
            if 0 <= cell < sinogram.shape[1] - 1:
                cuda.atomic.add(sinogram, (a, cell), (1 - fraction) * image[row, col])
                cuda.atomic.add(sinogram, (a, cell + 1), fraction * image[row, col])


@case(project, step=1e-9, tolerance=1e-4)  # a larger step moves some of many pixels into another cell
def _(rng, n):
    side = math.isqrt(n) + 1
    args = rng.uniform(size=(side, side)), rng.uniform(0.1, 1.5, 3), np.zeros((3, 2 * side + 3))
    return Launch(*cover((side, side), (2, 3)), args)


@cuda.jit
def grow(population, capacity, rate):
    start = cuda.grid(1)
    stride = cuda.gridsize(1)
    for i in range(start, population.shape[0], stride):
        population[i] *= math.exp(rate * (1.0 - population[i] / capacity[i]))


@case(grow)
def _(rng, n):
    return Launch(*cover(n, 2), (rng.uniform(0.2, 1, 3 * n - 1), rng.uniform(1, 3, 3 * n - 1), 0.6))


@cuda.jit
def advance(u, u_next, viscosity, dt):
    tile = cuda.shared.array(shape=PADDED, dtype=float64)
    i = cuda.grid(1)
    t = cuda.threadIdx.x + 1
    n = u.size
    tile[t] = u[i]
    if t == 1:
        tile[0] = u[(i + n - 1) % n]
    elif t == BLOCK:
        tile[t + 1] = u[(i + 1) % n]
    cuda.syncthreads()
    transport = 0.25 * (tile[t + 1] ** 2 - tile[t - 1] ** 2)
    u_next[i] = tile[t] + dt * (viscosity * (tile[t - 1] - 2 * tile[t] + tile[t + 1]) - transport)


@case(advance)
def _(rng, n):
    blocks, threads = cover(n, BLOCK)
    return Launch(blocks, threads, (rng.normal(size=blocks * BLOCK), np.zeros(blocks * BLOCK), 0.4, 0.2))


@cuda.jit(device=True)
def turn(v, angle):
    v[0] = v[0] + angle * v[1]
    v[1] = v[1] - math.sin(angle * v[0])


@cuda.jit
def precess(spin, angle, turns):
    i = cuda.grid(1)
    if i < spin.shape[0]:
        v = cuda.local.array(2, float64)
        v[0], v[1] = spin[i, 0], spin[i, 1]
        for _ in range(turns + i):
            turn(v, angle)
        spin[i, 0] *= v[0]
        spin[i, 1] = v[1]


@case(precess)
def _(rng, n):
    return Launch(*cover(n, 2), (rng.normal(size=(n, 2)), 0.3, min(2, 30 - n)))  # thread i takes `turns + i` steps


@cuda.jit
def charge_up(work, stored, charge):
    i = cuda.grid(1)
    if i < charge.size:
        before = cuda.atomic.add(stored, 0, charge[i])
        work[i] = charge[i] * (before + 0.5 * charge[i])


@cuda.jit
def collect(packed, count, gap):
    i = cuda.grid(1)
    if i < gap.size and gap[i] < 0.0:
        slot = cuda.atomic.add(count, 0, 1)
        packed[slot] = math.exp(-gap[i])


@case(collect, ordered=False)
def _(rng, n):
    gap = rng.uniform(0.2, 1.0, n) * rng.choice([-1, -1, 1], n)
    return Launch(*cover(n, 4), (np.zeros(n), np.zeros(1, np.int32), gap))


@cuda.jit
def respond(out, x, coefficients, scale):
    i = cuda.grid(1)
    if i >= x.size:
        return
    out[i] = coefficients[0] * math.sin(scale * x[i]) + coefficients[1] * x[x.size - 1 - i]


@case(respond)
def _(rng, n):
    return Launch(*cover(n + 1, 4), (np.zeros(n), rng.normal(size=n), rng.uniform(0.5, 1.5, 2), 0.8))


@cuda.jit
def multiply(left, right, product):
    left_tile = cuda.shared.array((TILE, TILE), dtype=float64)
    right_tile = cuda.shared.array((TILE, TILE), dtype=float64)
    col, row = cuda.grid(2)
    c, r = cuda.threadIdx.x, cuda.threadIdx.y
    rows, inner = left.shape
    cols = right.shape[1]
    total = 0.0
    for offset in range(0, inner, TILE):
        left_tile[r, c] = left[row, offset + c] if row < rows and offset + c < inner else 0.0
        right_tile[r, c] = right[offset + r, col] if offset + r < inner and col < cols else 0.0
        cuda.syncthreads()
        for k in range(TILE):
            total += left_tile[r, k] * right_tile[k, c]
        cuda.syncthreads()
    if row < rows and col < cols:
        product[row, col] = total


@case(multiply)
def _(rng, n):
    side = math.isqrt(n) + 1
    args = rng.normal(size=(side, 3)), rng.normal(size=(3, side + 1)), np.zeros((side, side + 1))
    return Launch(*cover((side + 1, side), (TILE, TILE)), args)


@cuda.jit
def block_norms(out, x):
    partial = cuda.shared.array(THREADS, float64)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    partial[t] = x[i] * x[i] if i < x.size else 0.0
    cuda.syncthreads()
    half = THREADS // 2
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        out[cuda.blockIdx.x] = math.sqrt(partial[0])


@case(block_norms)
def _(rng, n):
    blocks, threads = cover(n, THREADS)
    return Launch(blocks, threads, (np.zeros(blocks), rng.uniform(0.5, 1.5, n)))


@cuda.jit(device=True)
def gauss(x, sigma, mu):
    return math.exp(-((x - mu) ** 2) / (2 * sigma)) / (sigma * math.sqrt(2 * math.pi))


@cuda.jit
def add_peaks(buffer, params, x):
    i, j = cuda.grid(2)
    if i < 2 and j < x.size:
        cuda.atomic.add(buffer, j, gauss(x[j], params[2 * i], params[2 * i + 1]))


@case(add_peaks)
def _(rng, n):
    return Launch(*cover((2, n), (2, 4)), (rng.normal(size=n), rng.uniform(0.4, 1.0, 4), np.linspace(-4, 4, n)))


@cuda.jit
def square(x):
    i = cuda.threadIdx.x
    x[i] *= x[i]


@case(square)
def _(rng, n):
    n = min(n, 1024)  # it is written for one block
    return Launch(1, n, (rng.normal(size=n),))
