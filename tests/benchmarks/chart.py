"""Draws docs/performance.svg from the results that `workloads/bench.py --json FILE` writes.

python -m tests.benchmarks.chart SCALE_1.json SCALE_10.json
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np


def main(files):
    runs = [json.loads(Path(file).read_text()) for file in files]
    names = sorted(runs[0], key=lambda name: runs[0][name]["s2s"] / runs[0][name]["hand"])
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for run, label, shift in zip(runs, ("scale 1", "scale 10"), (-0.2, 0.2), strict=True):
        ratios = np.array([run[name]["s2s"] / run[name]["hand"] for name in names])
        axes.barh(np.arange(len(names)) + shift, ratios - 1, 0.4, left=1, label=label)
    axes.set(xscale="log", xlabel="time of s2s / time of the adjoint written by hand (left is faster)")
    axes.set_xticks([0.125, 0.25, 0.5, 1, 2], ["1/8", "1/4", "1/2", "1", "2"])
    axes.set_yticks(range(len(names)), names)
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(Path(__file__).parents[2] / "docs" / "performance.svg", metadata={"Date": None})


if __name__ == "__main__":
    main(sys.argv[1:])
