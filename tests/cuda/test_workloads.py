"""The portable workloads give the gradients that were derived by hand."""

import numpy as np
import pytest

import s2s
from tests.benchmarks import gpu
from tests.benchmarks.portable import agree
from tests.cuda.workloads import WORKLOADS


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_value_and_gradient(name, monkeypatch):
    monkeypatch.delenv("S2S_DISABLE_JIT", raising=False)
    workload = WORKLOADS[name]
    args = workload.inputs(np.random.default_rng(0), 0.1)
    agree(s2s.value_and_grad(workload.portable)(*args), workload.by_hand(*args))


def test_the_gpu_benchmark_says_why_it_skips(simulator, capsys):
    gpu.main()
    assert capsys.readouterr().out.startswith("skipped: ")
