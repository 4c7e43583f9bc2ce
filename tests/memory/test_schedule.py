"""The schedule alone, on a loop whose state is the number of steps taken."""

import itertools
import math
import random

import pytest

import s2s
from s2s.checkpoint.budget import Budget, Needs
from s2s.checkpoint.schedule import Run
from s2s.checkpoint.sizes import format_size, parse_size


class Counting(Run):
    def __init__(self, limit, state, sizes, known=True):
        super().__init__(Budget(limit), None, reusable=False)
        self.bytes, self.sizes, self.at, self.repeated, self.pulled = state, sizes, 0, 0, []
        total = sum(sizes)
        with self.running():
            self.start(*self.snapshot())
            for size in sizes:
                self.before(total - self.offsets[-1] if known else None)
                self.least, self.at = max(self.least, size), self.at + 1
                self.after(size, self.at - 1, Needs())
        self.finish()
        self.reverse()
        assert self.pulled == list(reversed(range(len(sizes))))
        assert self.budget.held == 0

    def snapshot(self):
        return self.bytes, self.at

    def restore(self, snapshot):
        self.at = snapshot.content

    def replay(self, block):
        assert block == self.at
        self.at, self.repeated = self.at + 1, self.repeated + 1
        return self.sizes[block], block

    def pull(self, record):
        self.pulled.append(record)


def binomial_optimum(steps, snapshots):
    """Griewank's count of the steps that run besides the one that is saved for each reverse step."""
    r = next(r for r in itertools.count() if math.comb(snapshots + r, r) >= steps)
    return r * steps - (math.comb(snapshots + r, r - 1) if r else 0)


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "snapshots"), [(10, 3), (57, 4), (100, 2)])
def test_the_optimum_is_that_of_a_published_revolve(steps, snapshots):
    schedules = pytest.importorskip("checkpoint_schedules")
    actions = schedules.MultistageCheckpointSchedule(steps, snapshots, 0)
    forward = sum(action.n1 - action.n0 for action in actions if isinstance(action, schedules.Forward))
    assert forward - steps == binomial_optimum(steps, snapshots)


@pytest.mark.parametrize(("state", "step"), [(10, 10), (30, 10), (10, 70), (1, 100), (100, 3)])
def test_no_more_steps_run_again_than_the_binomial_optimum(state, step):
    for steps, snapshots in itertools.product((1, 2, 3, 7, 20, 64, 150), (1, 2, 3, 5, 11, 40)):
        limit = snapshots * state + step
        run = Counting(limit, state, [step] * steps)
        assert run.repeated <= binomial_optimum(steps, snapshots), (steps, snapshots)
        assert run.budget.peak <= limit


@pytest.mark.parametrize("known", [True, False])
def test_nothing_runs_again_if_all_fits(known):
    assert Counting(30 + 50 * 10, 30, [10] * 50, known).repeated == 0


def test_saved_steps_take_the_room_that_snapshots_leave():
    assert Counting(400, 3, [1] * 16_000).repeated < 16_000
    assert Counting(400, 3, [1] * 16_000, known=False).repeated <= 16_000


@pytest.mark.parametrize("snapshots", [4, 8, 20])
def test_an_unknown_length_costs_about_one_more_run(snapshots):
    run = Counting(10 * snapshots + 10, 10, [10] * 300, known=False)
    assert run.repeated <= 1.5 * binomial_optimum(300, snapshots) + 300


def test_steps_of_any_sizes_stay_under_the_ceiling():
    rng = random.Random(0)
    for _ in range(100):
        sizes = [rng.choice((0, 1, 5, 40)) for _ in range(rng.randrange(60))]
        limit = 17 + 40 + rng.randrange(200)
        assert Counting(limit, 17, [40, *sizes], rng.random() < 0.5).budget.peak <= limit


@pytest.mark.parametrize(
    ("text", "size"),
    [("200MB", 200_000_000), (" 1.5 gb ", 1_500_000_000), ("512KiB", 524_288), ("2G", 2 * 10**9), ("1e3", 1000),
     ("64 bytes", 64), (4096, 4096), (2e6, 2_000_000)],
)  # fmt: skip
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("memory", ["", "lots", "-1MB", "200 MBs", "1,5GB", -1, True, math.nan, math.inf, [1], b"1"])
def test_what_is_no_size_is_refused_with_the_accepted_forms(memory):
    with pytest.raises(s2s.Error, match=r'(?s)is not a size.*"200MB".*GiB'):
        s2s.grad(abs, memory=memory)


def test_a_size_is_shown_rounded_up():
    for size in (0, 999, 1001, 999_999, 123_456_789, 10**13):
        assert size <= parse_size(format_size(size)) <= 1.01 * size
