"""With no ceiling given. The machine is made to look small."""

import numpy as np
import pytest
from numba import njit

import s2s
from s2s.checkpoint import allowance, budget
from s2s.host import ceilings
from s2s.runtime import allocator
from s2s.runtime.system import available_memory
from tests.memory import programs
from tests.memory.sweep import assert_alike, outcome


@pytest.fixture
def small_machine(monkeypatch):
    def shrink():
        for module in (allowance, budget):
            monkeypatch.setattr(module, "free_memory", lambda: 20_000_000)
        monkeypatch.setattr(allowance._Machine, "until", 0.0)

    yield shrink
    allowance._Machine.until = 0.0


@njit
def eventful(u, steps):
    """It prints, draws and overwrites its argument, and saves on a tape that grows."""
    t = 0
    while t < steps:
        if t % 100 == 0:
            print("step", t)
        kick = np.random.random()
        for i in range(u.size):
            u[i] = 0.5 * u[i] + 0.1 * u[i - 1] * u[i] + 0.4 * kick
        t += 1
    return u.sum()


@njit
def making_small_arrays(c, steps):
    u = c.copy()
    for _ in range(steps):
        u = u + 0.001 * c / (1 + u * u)
    return u.sum()


@pytest.mark.slow
@pytest.mark.parametrize(("f", "size", "steps"), [(eventful, 20_000, 300), (making_small_arrays, 2000, 8000)])
def test_what_does_not_fit_is_checkpointed_with_the_effects_of_one_call(f, size, steps, small_machine, budgets):
    args = np.linspace(0.0, 1.0, size), steps
    before = allocator.state.used
    small_machine()
    found, shown = outcome(f, args, 0)
    assert len(budgets) == 1 and any(tally.repeated for tally in budgets[0].tallies.values())
    assert allocator.state.used - before < 1_000_000  # what the first attempt had saved is free again
    outcome(f, (args[0], 10), 0)
    assert len(budgets) == 1
    expected, printed = outcome(f, args, 0, memory="1GB")
    assert_alike(found, expected)
    assert shown == printed


def test_a_python_loop_is_traced_from_when_memory_runs_low(interpreted, monkeypatch, budgets):
    args = np.linspace(0.5, 1.5, 12), 40
    expected, printed = outcome(programs.with_effects, args, 0)
    assert not budgets
    free = iter(range(10_000, 0, -100))
    monkeypatch.setattr(ceilings, "free_memory", lambda: next(free))
    monkeypatch.setattr(ceilings, "_INTERVAL", -1.0)
    monkeypatch.setattr(budget, "free_memory", lambda: 30_000)
    found, shown = outcome(programs.with_effects, args, 0)
    assert_alike(found, expected)
    assert shown == printed and budgets[0].tallies[None].repeated > 0


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/job", "job", ("memory.max", "memory.current", "inactive_file")),
        ("4:memory:/job", "memory/job", ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")),
    ],
)
def test_a_container_has_what_its_limit_leaves(membership, folder, files, tmp_path):
    (group := tmp_path / folder).mkdir(parents=True)
    (tmp_path / "cgroup").write_text(membership)
    (group / files[0]).write_text("3000")
    (group / files[1]).write_text("1000")
    (group / "memory.stat").write_text(f"{files[2]} 200\n")
    assert available_memory(tmp_path, tmp_path) == 2200


def test_a_gradient_with_no_time_loop_is_not_watched(interpreted, monkeypatch):
    monkeypatch.setattr("s2s.compiler.overflow.attempt", None)
    square = njit(lambda x: np.sum(x * x))
    assert_alike(s2s.grad(square)(np.ones(3)), np.full(3, 2.0))
