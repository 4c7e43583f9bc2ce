"""`waves` as portable kernels, and its adjoint by hand."""

import s2s
from tests.cuda.workloads.common import squared_gaps, zeros


@s2s.kernel
def advance(new, now, old, speed2):
    row, column = s2s.global_index()
    i, j = row + 1, column + 1
    laplacian = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4 * now[i, j]
    new[i, j] = 2 * now[i, j] - old[i, j] + speed2[i, j] * laplacian


def portable(speed2, start, target, steps):
    old, now, new = start.copy(), start.copy(), zeros(start.shape, start)
    launch = advance.configure(ndrange=(start.shape[0] - 2, start.shape[1] - 2))
    for _ in range(steps):
        launch(new, now, old, speed2)
        old, now, new = now, new, old
    return squared_gaps(now, target)


@s2s.kernel
def retreat(earlier, now, later, speed2, u, gradient):
    row, column = s2s.global_index()
    i, j = row + 1, column + 1
    gradient[i, j] += now[i, j] * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])
    around = speed2[i - 1, j] * now[i - 1, j] + speed2[i + 1, j] * now[i + 1, j]
    around += speed2[i, j - 1] * now[i, j - 1] + speed2[i, j + 1] * now[i, j + 1]
    earlier[i, j] = (2 - 4 * speed2[i, j]) * now[i, j] - later[i, j] + around


def by_hand(speed2, start, target, steps):
    inner, u = (start.shape[0] - 2, start.shape[1] - 2), zeros((steps + 2, *start.shape), start)
    u[0], u[1] = start, start
    for t in range(steps):
        advance(u[t + 2], u[t + 1], u[t], speed2, ndrange=inner)
    later, now, earlier, gradient = zeros((4, *start.shape), start)
    now[1:-1, 1:-1] = 2 * (u[-1] - target)[1:-1, 1:-1]
    for t in reversed(range(steps)):
        retreat(earlier, now, later, speed2, u[t + 1], gradient, ndrange=inner)
        later, now, earlier = now, earlier, later
    return squared_gaps(u[-1], target), gradient
