"""Fit overlapping peaks to a noisy spectrum, and get error bars from the Hessian."""

import argparse
import math

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import s2s

NOISE = 0.08


@s2s.kernel
def add_peaks(spectrum, peaks, x):
    k, j = s2s.global_index()
    height, centre, width = peaks[k, 0], peaks[k, 1], peaks[k, 2]
    s2s.atomic.add(spectrum, j, height * math.exp(-0.5 * ((x[j] - centre) / width) ** 2))


def make_loss(x, measured):
    residual = np.empty_like(measured)

    def loss(parameters):
        """Half of chi-squared, whose Hessian is the inverse of the covariance."""
        peaks = parameters.reshape(-1, 3)
        residual[:] = -measured
        add_peaks(residual, peaks, x, ndrange=(len(peaks), x.size))
        return 0.5 * np.sum(residual**2) / NOISE**2

    return loss


def spectrum_of(peaks, x):
    spectrum = np.zeros_like(x)
    add_peaks(spectrum, peaks, x, ndrange=(len(peaks), x.size))
    return spectrum


def main(small, output):
    truth = np.array([[1.0, -2.0, 0.6], [0.6, -0.5, 0.5], [1.4, 1.8, 0.8]])
    x = np.linspace(-5, 5, 80 if small else 600)
    measured = spectrum_of(truth, x) + np.random.default_rng(0).normal(0, NOISE, x.size)

    loss = make_loss(x, measured)
    start = np.array([1, -2.4, 0.5, 1, -0.2, 0.5, 1, 1.4, 0.5])
    best = minimize(s2s.value_and_grad(loss), start, jac=True, method="L-BFGS-B").x
    errors = np.sqrt(np.diag(np.linalg.inv(s2s.hessian(loss)(best))))
    print(f"largest deviation from the truth: {np.abs((best - truth.ravel()) / errors).max():.2f} standard errors")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), width_ratios=(3, 2), layout="constrained")
    left.plot(x, measured, ".", color="0.7", markersize=3, label="measured")
    for peak in best.reshape(-1, 1, 3):
        left.plot(x, spectrum_of(peak, x), "--", color="C0", linewidth=1)
    left.plot(x, spectrum_of(best.reshape(-1, 3), x), color="C0", label="fit")
    left.set(title="Three peaks", xlabel="x")
    left.legend()
    names = [f"{name} {k}" for k in (1, 2, 3) for name in ("height", "centre", "width")]
    right.errorbar(best - truth.ravel(), names, xerr=errors, fmt="o", capsize=3)
    right.axvline(0, color="0.5", linewidth=1)
    right.set(title="Fit minus truth, with one standard error")
    right.locator_params("x", nbins=5)
    right.invert_yaxis()
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="solve a small problem, quickly")
    parser.add_argument("--output", default="peaks.png", help="where to save the picture")
    main(**vars(parser.parse_args()))
