"""Bundle adjustment with a Huber loss: cameras and points unpacked from one vector and gathered by index."""

import math

import numpy as np
from numba import njit


@njit
def rodrigues(w):
    angle = np.sqrt(np.sum(w**2))
    if angle < 1e-12:
        return np.eye(3) + skew(w)
    axis = w / angle
    return math.cos(angle) * np.eye(3) + math.sin(angle) * skew(axis) + (1 - math.cos(angle)) * np.outer(axis, axis)


@njit
def skew(v):
    return np.array([[0.0, -v[2], v[1]], [v[2], 0.0, -v[0]], [-v[1], v[0], 0.0]])


@njit
def huber(squared, delta):
    if squared <= delta * delta:
        return 0.5 * squared
    return delta * (math.sqrt(squared) - 0.5 * delta)


@njit
def loss(params, n_cameras, camera_of, point_of, pixels, delta):
    cameras = params[: 9 * n_cameras].reshape((n_cameras, 9))
    points = params[9 * n_cameras :].reshape((-1, 3))
    rotations = np.empty((n_cameras, 3, 3))
    for c in range(n_cameras):
        rotations[c] = rodrigues(cameras[c, :3])
    local = np.empty(3)
    total = 0.0
    for k in range(pixels.shape[0]):
        c, point = camera_of[k], points[point_of[k]]
        for i in range(3):
            local[i] = cameras[c, 3 + i]
            for j in range(3):
                local[i] += rotations[c, i, j] * point[j]
        focal, k1, k2 = cameras[c, 6], cameras[c, 7], cameras[c, 8]
        x, y = local[0] / local[2], local[1] / local[2]
        r2 = x * x + y * y
        zoom = focal * (1 + k1 * r2 + k2 * r2 * r2)
        total += huber((zoom * x - pixels[k, 0]) ** 2 + (zoom * y - pixels[k, 1]) ** 2, delta)
    return total


def inputs(rng, scale=1.0):
    n_cameras, n_points, views = 60, max(4, int(40_000 * scale)), 6
    pose = rng.normal(0, 0.4, (n_cameras, 6)) + [0, 0, 0, 0, 0, 6]
    cameras = np.column_stack([pose, rng.uniform(450, 550, n_cameras), rng.normal(0, 0.01, (n_cameras, 2))])
    points = rng.uniform(-1.5, 1.5, (n_points, 3))
    camera_of, point_of = rng.integers(0, n_cameras, n_points * views), np.repeat(np.arange(n_points), views)
    rotations = np.array([rodrigues(w) for w in cameras[:, :3]])
    local = np.einsum("kij,kj->ki", rotations[camera_of], points[point_of]) + cameras[camera_of, 3:6]
    pixels = cameras[camera_of, 6:7] * local[:, :2] / local[:, 2:] + rng.standard_t(3, (camera_of.size, 2))
    return np.concatenate([cameras.ravel(), points.ravel()]), n_cameras, camera_of, point_of, pixels, 3.0


@njit(fastmath=True, error_model="numpy")
def by_hand(params, n_cameras, camera_of, point_of, pixels, delta):
    gradient, split = np.zeros_like(params), 9 * n_cameras
    cameras, points = params[:split].reshape((n_cameras, 9)), params[split:].reshape((-1, 3))
    d_cameras, d_points = gradient[:split].reshape((n_cameras, 9)), gradient[split:].reshape((-1, 3))
    rot = np.empty((n_cameras, 3, 3))
    for c in range(n_cameras):
        rot[c] = rodrigues(cameras[c, :3])
    total = 0.0
    for k in range(pixels.shape[0]):
        c, p = camera_of[k], point_of[k]
        px, py, pz = points[p, 0], points[p, 1], points[p, 2]
        ax = rot[c, 0, 0] * px + rot[c, 0, 1] * py + rot[c, 0, 2] * pz
        ay = rot[c, 1, 0] * px + rot[c, 1, 1] * py + rot[c, 1, 2] * pz
        az = rot[c, 2, 0] * px + rot[c, 2, 1] * py + rot[c, 2, 2] * pz
        focal, k1, k2 = cameras[c, 6], cameras[c, 7], cameras[c, 8]
        inverse = 1 / (az + cameras[c, 5])
        x, y = (ax + cameras[c, 3]) * inverse, (ay + cameras[c, 4]) * inverse
        r2 = x * x + y * y
        distortion = 1 + r2 * (k1 + k2 * r2)
        zoom = focal * distortion
        ex, ey = zoom * x - pixels[k, 0], zoom * y - pixels[k, 1]
        squared = ex * ex + ey * ey
        if squared <= delta * delta:
            total += 0.5 * squared
        else:
            norm = math.sqrt(squared)
            total += delta * (norm - 0.5 * delta)
            ex, ey = ex * delta / norm, ey * delta / norm
        d_zoom = ex * x + ey * y
        radial = 2 * d_zoom * focal * (k1 + 2 * k2 * r2)
        gx, gy = (ex * zoom + radial * x) * inverse, (ey * zoom + radial * y) * inverse
        gz = -(gx * x + gy * y)
        d_cameras[c, 0] += ay * gz - az * gy
        d_cameras[c, 1] += az * gx - ax * gz
        d_cameras[c, 2] += ax * gy - ay * gx
        d_cameras[c, 3] += gx
        d_cameras[c, 4] += gy
        d_cameras[c, 5] += gz
        d_cameras[c, 6] += d_zoom * distortion
        d_cameras[c, 7] += d_zoom * focal * r2
        d_cameras[c, 8] += d_zoom * focal * r2 * r2
        for j in range(3):
            d_points[p, j] += rot[c, 0, j] * gx + rot[c, 1, j] * gy + rot[c, 2, j] * gz
    # The first three entries hold a torque so far; the transposed left Jacobian of SO(3) maps it to the gradient.
    for c in range(n_cameras):
        w = cameras[c, :3]
        angle = math.sqrt(w[0] * w[0] + w[1] * w[1] + w[2] * w[2])
        if angle >= 1e-12:
            once = np.cross(w, d_cameras[c, :3])
            a, b = (1 - math.cos(angle)) / angle**2, (angle - math.sin(angle)) / angle**3
            d_cameras[c, :3] += b * np.cross(w, once) - a * once
    return total, gradient
