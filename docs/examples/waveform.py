"""Find the wave speed inside a plate from the waves that cross it, with a ceiling on the gradient's memory."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from numba import njit
from scipy.optimize import Bounds, minimize

import s2s


@njit
def step(new, now, old, speed):
    for shot in range(now.shape[0]):
        for i in range(1, now.shape[1] - 1):
            for j in range(1, now.shape[2] - 1):
                around = now[shot, i - 1, j] + now[shot, i + 1, j] + now[shot, i, j - 1] + now[shot, i, j + 1]
                bend = around - 4 * now[shot, i, j]
                new[shot, i, j] = 2 * now[shot, i, j] - old[shot, i, j] + speed[i, j] ** 2 * bend


@njit
def record(speed, sources, sensors, pulse):
    """What each sensor hears of each shot. The time loop is written with no thought of its derivative."""
    shape = (len(sources), *speed.shape)
    old, now, new = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    traces = np.empty((pulse.size, len(sources), len(sensors)))
    for t in range(pulse.size):
        step(new, now, old, speed)
        for shot in range(len(sources)):
            new[shot, sources[shot, 0], sources[shot, 1]] += pulse[t]
            for k in range(len(sensors)):
                traces[t, shot, k] = new[shot, sensors[k, 0], sensors[k, 1]]
        old, now, new = now, new, old
    return traces


@njit
def loss(speed, sources, sensors, pulse, measured):
    return np.sum((record(speed, sources, sensors, pulse) - measured) ** 2)


def main(small, output):
    n, steps, ceiling = (24, 80, "400kB") if small else (80, 320, "16MB")
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    truth = 0.5 + 0.05 * (np.hypot(x + 0.25, y - 0.2) < 0.25) - 0.05 * (np.maximum(abs(x - 0.3), abs(y + 0.25)) < 0.18)
    ring = np.exp(2j * np.pi * np.arange(48) / 48)
    sensors = np.rint((n - 1) / 2 * (1 + 0.85 * np.column_stack([ring.real, ring.imag]))).astype(int)
    phase = (np.pi * (np.arange(steps) - 30) / 24) ** 2
    survey = sensors[:: 16 if small else 8].copy(), sensors, (1 - 2 * phase) * np.exp(-phase)
    measured = record(truth, *survey)

    gradient = s2s.value_and_grad(loss, memory=ceiling)

    def objective(speed):
        value, slope = gradient(speed.reshape(n, n), *survey, measured)
        return value, slope.ravel()

    options = {"maxiter": 15 if small else 60}
    found = minimize(objective, np.full(n * n, 0.5), jac=True, bounds=Bounds(0.4, 0.6), options=options).x.reshape(n, n)
    print(f"relative error of the anomaly: {np.linalg.norm(found - truth) / np.linalg.norm(truth - 0.5):.3f}")

    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    axes[0].imshow(measured[:, 0], cmap="gray", aspect="auto", vmin=-0.15, vmax=0.15)
    axes[0].set(title="One shot, as measured", xlabel="sensor", ylabel="time step")
    for ax, speed, title in ((axes[1], truth, "True speed"), (axes[2], found, f"Recovered within {ceiling}")):
        colours = ax.imshow(speed, cmap="RdBu_r", vmin=0.43, vmax=0.57)
        ax.set(title=title, xticks=[], yticks=[])
    axes[1].plot(*sensors.T[::-1], "k.", markersize=3)
    axes[1].plot(*survey[0].T[::-1], "k*", markersize=9)
    figure.colorbar(colours, label="cells per step")
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="solve a small problem, quickly")
    parser.add_argument("--output", default="waveform.png", help="where to save the picture")
    main(**vars(parser.parse_args()))
