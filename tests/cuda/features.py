"""One kernel for each construct that the conformance cases leave out."""

import math
from collections import namedtuple

import numpy as np
from numba import cuda, float32, float64, int64, njit
from numba.cuda import libdevice

from tests.cuda.cases import Launch, case, cover

TAPS = np.array([0.25, 0.5, 0.25])
Grid = namedtuple("Grid", "spacing offsets")
HALF = np.float32(0.5)


@cuda.jit
def volume(out, x, scale):
    k, j, i = cuda.grid(3)
    if i < x.shape[0] and j < x.shape[1] and k < x.shape[2]:
        out[i, j, k] = scale * x[i, j, k] * x[i, x.shape[1] - 1 - j, 0]


@case(volume)
def _(rng, n):
    shape = (round(n ** (1 / 3)) + 1, 2, round(n ** (2 / 3)))
    return Launch(*cover(shape[::-1], (2, 2, 2)), (np.zeros(shape), rng.normal(size=shape), 0.7))


@cuda.jit
def smooth(out, x):
    taps = cuda.const.array_like(TAPS)
    i = cuda.grid(1)
    if i < out.size:
        for k in range(3):
            out[i] += taps[k] * math.tanh(x[i + k])


@case(smooth)
def _(rng, n):
    return Launch(*cover(n, 4), (rng.normal(size=n), rng.normal(size=n + 2)))


@cuda.jit
def scan(x):
    """Dynamic shared memory, cut in two, whose halves swap names."""
    memory = cuda.shared.array(0, float64)
    t, n = cuda.threadIdx.x, cuda.blockDim.x
    now, later = memory[:n], memory[n : 2 * n]
    now[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    shift = 1
    while shift < n:
        later[t] = now[t] * now[t - shift] if t >= shift else now[t]
        cuda.syncthreads()
        now, later = later, now
        shift *= 2
    x[cuda.grid(1)] = now[t]


@case(scan)
def _(rng, n):
    blocks, threads = cover(n, 3)
    return Launch(blocks, threads, (rng.uniform(0.5, 1.5, blocks * threads),), 2 * 8 * threads)


@cuda.jit
def leave_early(out, x):
    """Threads past the end leave before the barrier, as a GPU allows."""
    tile = cuda.shared.array(4, float64)
    i, t = cuda.grid(1), cuda.threadIdx.x
    if i >= x.size:
        return
    tile[t] = math.sin(x[i])
    cuda.syncthreads()
    out[i] = tile[t] * tile[0] * x[i]


@case(leave_early)
def _(rng, n):
    return Launch(*cover(n | 1, 4), (np.zeros(n | 1), rng.normal(size=n | 1)))


@cuda.jit
def drain(level, box, flow):
    i = cuda.grid(1)
    if i < flow.size:
        cuda.atomic.sub(level, i % 2, flow[i] ** 2)
        cuda.atomic.min(box, 0, flow[i])
        cuda.atomic.max(box, 1, 2 * flow[i])


@case(drain)
def _(rng, n):
    flow = rng.uniform(0.5, 1.0, n)
    flow[n // 2], flow[1] = 0.25, 1.5
    return Launch(*cover(n, 4), (np.ones(2), np.ones(2), flow))


@cuda.jit
def softmax(x):
    """A maximum and a sum in shared memory, by atomics."""
    top = cuda.shared.array(1, float64)
    total = cuda.shared.array(1, float64)
    i = cuda.grid(1)
    if cuda.threadIdx.x == 0:
        top[0], total[0] = -1e30, 1.0
    cuda.syncthreads()
    cuda.atomic.max(top, 0, x[i])
    cuda.syncthreads()
    e = math.exp(x[i] - top[0])
    cuda.atomic.add(total, 0, e)
    cuda.syncthreads()
    x[i] = e / total[0]


@case(softmax)
def _(rng, n):
    blocks, threads = cover(n, 3)
    return Launch(blocks, threads, (rng.uniform(size=blocks * 3) + 2 * (np.arange(blocks * 3) % 3 == 1),))


@cuda.jit
def newton(x):
    """The number of steps depends on the data, and the loop has a break."""
    i = cuda.grid(1)
    if i < x.size:
        y = 1.0
        for _ in range(50):
            step = (y * y - x[i]) / (2 * y)
            y -= step
            if abs(step) < 1e-13:
                break
        x[i] = y


@case(newton)
def _(rng, n):
    return Launch(*cover(n, 4), (rng.uniform(0.1, 30, n),))


@cuda.jit
def queue(out, x, head):
    """Threads take work from a counter, so how many steps each takes differs from run to run."""
    i = cuda.atomic.add(head, 0, 1)
    while i < x.size:
        x[i] = math.sin(x[i])
        out[i] = x[i] * x[i]
        i = cuda.atomic.add(head, 0, 1)


@case(queue)
def _(rng, n):
    return Launch(*cover(min(n, 64), 4), (np.zeros(2 * n), rng.normal(size=2 * n), np.zeros(1, np.int64)))


@cuda.jit
def polynomial(out, x, w):
    """Every thread reads every coefficient, inside a grid-stride loop."""
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        y = 0.0
        for k in range(w.size):
            y = y * x[i] + w[k]
        out[i] = y


@case(polynomial)
def _(rng, n):
    return Launch(*cover(n // 2, 3), (np.zeros(n), rng.normal(size=n), rng.normal(size=2)))


@cuda.jit
def same_store(out, x):
    """All threads of a block store one value."""
    out[cuda.blockIdx.x] = x[cuda.blockIdx.x] ** 2


@case(same_store)
def _(rng, n):
    blocks, threads = cover(n, 3)
    return Launch(blocks, threads, (np.zeros(blocks), rng.normal(size=blocks)))


@cuda.jit
def unused_axis(out, x):
    """The launch has an axis that the kernel never reads, so two threads share each index."""
    i = cuda.grid(1)
    out[i] = math.exp(x[i])


@case(unused_axis)
def _(rng, n):
    return Launch((n, 1), (1, 2), (np.zeros(n), rng.normal(size=n)))


@cuda.jit
def single(out, x, w, gain):
    """It has no sine, since NVIDIA's own `sinf` holds float64 code for huge arguments."""
    i = cuda.grid(1)
    if i < x.size:
        y = math.sqrt(x[i]) * w[0] + math.exp(-x[i]) / w[1] + abs(x[i]) ** 3 + math.log(x[i]) * math.tanh(x[i])
        out[i, i % 2] = gain * max(y, HALF) * math.atan2(x[i], HALF) * math.erf(y * HALF) + x[i] ** w[0]


@case(single, step=2e-3, tolerance=3e-3)
def _(rng, n):
    x, w = rng.uniform(1, 2, n).astype(np.float32), np.float32([0.7, 1.3])
    return Launch(*cover(n, 4), (np.zeros((n, 2), np.float32), x, w, np.float32(0.5)))


@cuda.jit
def single_tiles(out, x):
    tile = cuda.shared.array((2, 2), float32)
    own = cuda.local.array(2, float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    own[0], own[1] = x[i], x[i] * x[i]
    tile[t // 2, t % 2] = own[t % 2]
    cuda.syncthreads()
    out[i] = tile[t % 2, t // 2] * own[0]


@case(single_tiles, step=2e-3, tolerance=3e-3)
def _(rng, n):
    blocks, threads = cover(n, 4)
    return Launch(blocks, threads, tuple(rng.normal(size=(2, blocks * 4)).astype(np.float32)))


@cuda.jit
def rotate(z, angle, total):
    i = cuda.grid(1)
    if i < z.size:
        w = z[i] * z[(i + 1) % z.size] * complex(math.cos(angle), math.sin(angle))
        total[z.size - 1 - i] = w * abs(z[i] * z[0].real)


@case(rotate)
def _(rng, n):
    return Launch(*cover(n, 4), (rng.normal(size=n) + 1j * rng.normal(size=n), 0.3, np.zeros(n, complex)))


@njit
def slope(row, j):
    return row[j + 1] - row[j]


@cuda.jit
def rows(out, x, grid):
    """A namedtuple, a view of a row, and a function jitted for the CPU."""
    i = cuda.grid(1)
    if i < x.shape[0]:
        for j in grid.offsets:
            out[i] += slope(x[i], j) ** 2 / grid.spacing


@case(rows, simulated=False)
def _(rng, n):
    return Launch(*cover(n, 4), (np.zeros(n), rng.normal(size=(n, 4)), Grid(2, (0, 2))))


@cuda.jit
def library(out, x):
    i = cuda.grid(1)
    if i < x.size:
        s, c = libdevice.sincos(x[i])
        out[i] = (
            libdevice.rsqrt(x[i]) * s + libdevice.cbrt(x[i]) * c + libdevice.fma(x[i], x[i], libdevice.normcdf(x[i]))
        )
        out[i] += x[i] % 0.75 + math.copysign(x[i], -1.0) * math.floor(x[i]) + min(x[i], 1.5)


@case(library, simulated=False, step=1e-9, tolerance=1e-4)
def _(rng, n):
    return Launch(*cover(n, 4), (np.zeros(n), rng.uniform(1.1, 1.4, n)))


@cuda.jit
def histogram(sums, x, bins):
    """Integer atomics in shared memory, and a vote."""
    counts = cuda.shared.array(2, int64)
    i, t = cuda.grid(1), cuda.threadIdx.x
    if t < 2:
        counts[t] = 0
    cuda.syncthreads()
    cuda.atomic.add(counts, bins[i], 1)
    large = cuda.syncthreads_count(bins[i] > 0)
    cuda.atomic.add(sums, bins[i], x[i] * x[i] / counts[bins[i]] + large * x[i])


@case(histogram)
def _(rng, n):
    blocks, threads = cover(n, 4)
    return Launch(blocks, threads, (np.zeros(2), rng.normal(size=4 * blocks), rng.integers(0, 2, 4 * blocks)))


@cuda.jit
def chosen_row(a, b):
    """A name for one of two views, made behind a guard."""
    i = cuda.grid(1)
    if i >= a.shape[0]:
        return
    row, column = a[i], b[:, i]
    source = row if i % 2 else a[0, :]
    for k, z in enumerate(row):
        column[k] = source[k - 1] * z


@case(chosen_row)
def _(rng, n):
    return Launch(*cover(n, 4), (rng.normal(size=(n, 3)), np.zeros((3, n))))


@cuda.jit
def attract(p, force):
    """Tiles that are refilled in a loop, and read behind a guard."""
    tile, total = cuda.shared.array(4, p.dtype), cuda.local.array(1, float64)
    i, t, n = cuda.grid(1), cuda.threadIdx.x, min(len(p), 6)
    total[:] = 0
    for base in range(0, n, cuda.blockDim.x):
        if base + t < n:
            tile[t] = p[base + t]
        cuda.syncthreads()
        if i < p.size:
            for j in range(min(4, n - base)):
                if base + j == i:
                    continue
                total[0] += math.sin(p[i] - tile[j])
        cuda.syncthreads()
    if i < p.size:
        force[i] = total[0]


@case(attract)
def _(rng, n):
    return Launch(*cover(n, 4), (rng.normal(size=n), np.zeros(n)))
