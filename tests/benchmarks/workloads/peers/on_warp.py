"""The workloads as a Warp user must write them: no array is overwritten, and loop state lives in arrays."""

import numpy as np
import warp as wp

wp.config.quiet = True
f64 = wp.float64
Vector, Matrix, Cube = wp.array(dtype=f64), wp.array2d(dtype=f64), wp.array3d(dtype=f64)


def active(values):
    return wp.array(values, requires_grad=True, device="cpu")


def fixed(values):
    return wp.array(values, device="cpu")


def timed(wrt, launches, cleared=()):
    """`launches(total)` lists (kernel, dim, arguments); `cleared` are the arrays that they add into."""
    total = active(np.zeros(1))
    work = launches(total)

    def call():
        for array in (total, wrt.grad, *cleared, *(array.grad for array in cleared)):
            array.zero_()
        with wp.Tape() as tape:
            for kernel, dim, args in work:
                wp.launch(kernel, dim, args, device="cpu")
        tape.backward(total)
        return total.numpy()[0], wrt.grad.numpy()

    return call


@wp.kernel
def misfit_1d(a: Vector, b: Vector, total: Vector):
    i = wp.tid()
    wp.atomic_add(total, 0, (a[i] - b[i]) * (a[i] - b[i]))


@wp.kernel
def misfit_2d(a: Matrix, b: Matrix, total: Vector):
    i, j = wp.tid()
    wp.atomic_add(total, 0, (a[i, j] - b[i, j]) * (a[i, j] - b[i, j]))


@wp.kernel
def add_peak(params: Matrix, x: Vector, model: Vector):
    j, k = wp.tid()
    z = (x[j] - params[k, 1]) / params[k, 0]
    wp.atomic_add(model, j, wp.exp(f64(-0.5) * z * z) / (params[k, 0] * f64(2.5066282746310002)))


def gaussians(params, x, measured):
    p, model, n = active(params), active(np.zeros_like(x)), x.size
    first = (add_peak, (n, len(params)), [p, fixed(x), model])
    return timed(p, lambda total: [first, (misfit_1d, n, [model, fixed(measured), total])], [model])


@wp.kernel
def encode(d: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    i = wp.tid()
    x, y, z = d[0, i], d[1, i], d[2, i]
    out[0, i] = 0.2820948
    out[1, i] = -0.4886025 * y
    out[2, i] = 0.4886025 * z
    out[3, i] = -0.4886025 * x
    out[4, i] = 1.0925484 * x * y
    out[5, i] = -1.0925484 * y * z
    out[6, i] = 0.3153916 * (3.0 * z * z - 1.0)
    out[7, i] = -1.0925484 * x * z
    out[8, i] = 0.5462742 * (x * x - y * y)


@wp.kernel
def weigh(out: wp.array2d(dtype=float), weights: wp.array(dtype=float), total: Vector):
    i = wp.tid()
    acc = 0.0
    for k in range(9):
        acc += weights[k] * out[k, i] * out[k, i]
    wp.atomic_add(total, 0, f64(acc))


def harmonics(directions, weights, out):
    d, o, n = active(directions), active(out), out.shape[1]
    return timed(d, lambda total: [(encode, n, [d, o]), (weigh, n, [o, fixed(weights), total])])


@wp.kernel
def march(image: Matrix, angles: Vector, sinogram: Matrix):
    a, d = wp.tid()
    one = f64(1.0)
    centre = f64(image.shape[0] - 1) / f64(2.0)
    radius = centre - one
    u = f64(d) - centre
    if wp.abs(u) < radius:
        c, s = wp.cos(angles[a]), wp.sin(angles[a])
        half = wp.sqrt(radius * radius - u * u)
        acc = f64(0.0)
        for k in range(int(wp.ceil(half + half))):
            t = f64(k) - half
            x, y = centre + u * c - t * s, centre + u * s + t * c
            i, j = int(x), int(y)
            fx, fy = x - f64(i), y - f64(j)
            acc += (one - fx) * ((one - fy) * image[i, j] + fy * image[i, j + 1])
            acc += fx * ((one - fy) * image[i + 1, j] + fy * image[i + 1, j + 1])
        sinogram[a, d] = acc


def radon(image, angles, measured):
    x, sinogram = active(image), active(np.zeros_like(measured))
    first = (march, measured.shape, [x, fixed(angles), sinogram])
    return timed(x, lambda total: [first, (misfit_2d, measured.shape, [sinogram, fixed(measured), total])])


@wp.kernel
def on_edges(field: Matrix, cells: wp.array2d(dtype=int), length: Vector, out: Matrix):
    e, k = wp.tid()
    out[e, k] = (field[cells[e, 1], k] - field[cells[e, 0], k]) / length[e]


@wp.kernel
def squares(a: Matrix, total: Vector):
    i, j = wp.tid()
    wp.atomic_add(total, 0, a[i, j] * a[i, j])


def mesh(field, mesh, out):
    x, o = active(field), active(out)
    first = (on_edges, out.shape, [x, fixed(mesh.cells_on_edge.astype(np.int32)), fixed(mesh.edge_length), o])
    return timed(x, lambda total: [first, (squares, out.shape, [o, total])])


@wp.kernel
def wave_step(after: Matrix, now: Matrix, old: Matrix, speed2: Matrix):
    row, column = wp.tid()
    i, j = row + 1, column + 1
    laplacian = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - f64(4.0) * now[i, j]
    after[i, j] = f64(2.0) * now[i, j] - old[i, j] + speed2[i, j] * laplacian


def waves(speed2, start, target, steps):
    c, inner = active(speed2), (start.shape[0] - 2, start.shape[1] - 2)
    u = [fixed(start), fixed(start)] + [active(np.zeros_like(start)) for _ in range(steps)]
    work = [(wave_step, inner, [u[t + 2], u[t + 1], u[t], c]) for t in range(steps)]
    return timed(c, lambda total: [*work, (misfit_2d, start.shape, [u[-1], fixed(target), total])])


@wp.kernel
def energy(p: Matrix, mass: Vector, total: Vector):
    i = wp.tid()
    potential = f64(0.0)
    for j in range(mass.shape[0]):
        dx, dy, dz = p[0, i] - p[0, j], p[1, i] - p[1, j], p[2, i] - p[2, j]
        potential += mass[j] / wp.sqrt(dx * dx + dy * dy + dz * dz + f64(0.01))
    wp.atomic_add(total, 0, f64(-0.5) * mass[i] * potential)


def nbody(position, mass):
    p = active(position)
    return timed(p, lambda total: [(energy, mass.size, [p, fixed(mass), total])])


@wp.kernel
def swing(params: Matrix, state: Cube):
    i = wp.tid()
    for t in range(state.shape[1] - 1):
        theta, omega = state[i, t, 0], state[i, t, 1]
        faster = omega - f64(0.01) * (params[i, 0] * wp.sin(theta) + params[i, 1] * omega)
        state[i, t + 1, 0] = theta + f64(0.01) * faster
        state[i, t + 1, 1] = faster


@wp.kernel
def last_state(state: Cube, total: Vector):
    i, k = wp.tid()
    wp.atomic_add(total, 0, state[i, state.shape[1] - 1, k] * state[i, state.shape[1] - 1, k])


def pendulums(params, angle, steps):
    history = np.zeros((angle.size, steps + 1, 2))
    history[:, 0, 0] = angle
    p, state = active(params), active(history)
    return timed(p, lambda total: [(swing, angle.size, [p, state]), (last_state, (angle.size, 2), [state, total])])


@wp.kernel
def banana(x: Vector, total: Vector):
    i = wp.tid()
    gap, miss = x[i + 1] - x[i] * x[i], f64(1.0) - x[i]
    wp.atomic_add(total, 0, f64(100.0) * gap * gap + miss * miss)


def rosenbrock(x):
    v = active(x)
    return timed(v, lambda total: [(banana, x.size - 1, [v, total])])
