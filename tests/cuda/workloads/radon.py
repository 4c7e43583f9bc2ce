"""`radon` as portable kernels, and its adjoint by hand."""

import math

import s2s
from tests.cuda.workloads.common import squared_gaps, zeros


@s2s.kernel
def march(sinogram, image, angles):
    a, d = s2s.global_index()
    centre, radius = (image.shape[0] - 1) / 2, (image.shape[0] - 3) / 2
    c, s, u = math.cos(angles[a]), math.sin(angles[a]), d - centre
    if abs(u) >= radius:
        return
    half = math.sqrt(radius * radius - u * u)
    t, acc = -half, 0.0
    while t < half:
        x, y = centre + u * c - t * s, centre + u * s + t * c
        i, j = int(x), int(y)
        fx, fy = x - i, y - j
        acc += (1 - fx) * ((1 - fy) * image[i, j] + fy * image[i, j + 1])
        acc += fx * ((1 - fy) * image[i + 1, j] + fy * image[i + 1, j + 1])
        t += 1.0
    sinogram[a, d] = acc


def portable(image, angles, measured):
    sinogram = zeros(measured.shape, image)
    march(sinogram, image, angles, ndrange=measured.shape)
    return squared_gaps(sinogram, measured)


@s2s.kernel
def backproject(gradient, sinogram, measured, angles):
    a, d = s2s.global_index()
    centre, radius = (gradient.shape[0] - 1) / 2, (gradient.shape[0] - 3) / 2
    c, s, u = math.cos(angles[a]), math.sin(angles[a]), d - centre
    if abs(u) >= radius:
        return
    half = math.sqrt(radius * radius - u * u)
    t, w = -half, 2 * (sinogram[a, d] - measured[a, d])
    while t < half:
        x, y = centre + u * c - t * s, centre + u * s + t * c
        i, j = int(x), int(y)
        fx, fy = x - i, y - j
        s2s.atomic.add(gradient, (i, j), w * (1 - fx) * (1 - fy))
        s2s.atomic.add(gradient, (i, j + 1), w * (1 - fx) * fy)
        s2s.atomic.add(gradient, (i + 1, j), w * fx * (1 - fy))
        s2s.atomic.add(gradient, (i + 1, j + 1), w * fx * fy)
        t += 1.0


def by_hand(image, angles, measured):
    sinogram, gradient = zeros(measured.shape, image), zeros(image.shape, image)
    march(sinogram, image, angles, ndrange=measured.shape)
    backproject(gradient, sinogram, measured, angles, ndrange=measured.shape)
    return squared_gaps(sinogram, measured), gradient
