"""Reconstruct a CT slice from few, noisy views. Only the forward projection is written down."""

import argparse
import math

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import Bounds, minimize

import s2s


@s2s.kernel
def radon(sinogram, image, angles):
    """Each thread marches along one ray."""
    view, detector = s2s.global_index()
    centre, radius = (image.shape[0] - 1) / 2, (image.shape[0] - 3) / 2
    c, s, u = math.cos(angles[view]), math.sin(angles[view]), detector - centre
    half = math.sqrt(max(radius * radius - u * u, 0.0))
    t, total = -half, 0.0
    while t < half:
        x, y = centre + u * c - t * s, centre + u * s + t * c
        i, j = int(x), int(y)
        fx, fy = x - i, y - j
        total += (1 - fx) * ((1 - fy) * image[i, j] + fy * image[i, j + 1])
        total += fx * ((1 - fy) * image[i + 1, j] + fy * image[i + 1, j + 1])
        t += 1.0
    sinogram[view, detector] = total


def project(image, angles):
    sinogram = np.empty((angles.size, len(image)))
    radon(sinogram, image, angles, ndrange=sinogram.shape)
    return sinogram


def loss(pixels, angles, measured):
    """The misfit, plus total variation, which favours flat regions with sharp edges."""
    image = pixels.reshape(measured.shape[1], -1)
    down, across = np.diff(image, axis=0)[:, :-1], np.diff(image, axis=1)[:-1]
    variation = np.sum(np.sqrt(down**2 + across**2 + 1e-4))
    return np.sum((project(image, angles) - measured) ** 2) + len(image) / 64 * variation


def phantom(n):
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    ellipses = [(1, 0, 0, 0.69, 0.9), (-0.6, 0, 0, 0.62, 0.83), (-0.3, 0.24, 0, 0.12, 0.32)]
    ellipses += [(-0.3, -0.24, 0, 0.16, 0.38), (0.3, 0, -0.5, 0.2, 0.16), (0.4, 0.1, 0.58, 0.07, 0.07)]
    return sum(value * (((x - cx) / a) ** 2 + ((y - cy) / b) ** 2 < 1) for value, cx, cy, a, b in ellipses)


def main(small, output):
    n, views = (32, 16) if small else (128, 30)
    truth, angles = phantom(n), np.linspace(0, np.pi, views, endpoint=False)
    measured = project(truth, angles) + np.random.default_rng(0).normal(0, n / 400, (views, n))

    gradient, options = s2s.value_and_grad(loss), {"maxiter": 30 if small else 150}
    found = minimize(gradient, np.zeros(n * n), (angles, measured), jac=True, bounds=Bounds(0), options=options)
    image = found.x.reshape(n, n)
    print(f"relative error: {np.linalg.norm(image - truth) / np.linalg.norm(truth):.3f}")

    figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
    for ax, picture, title in ((axes[0], truth, "Truth"), (axes[2], image, "Reconstruction")):
        ax.imshow(picture, cmap="gray", vmin=0, vmax=1)
        ax.set(title=title, xticks=[], yticks=[])
    axes[1].imshow(measured, cmap="gray", aspect="auto", extent=(0, n, 180, 0))
    axes[1].set(title=f"Measured: {views} views", xlabel="detector", ylabel="angle in degrees")
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="solve a small problem, quickly")
    parser.add_argument("--output", default="tomography.png", help="where to save the picture")
    main(**vars(parser.parse_args()))
