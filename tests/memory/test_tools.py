import runpy

import numpy as np
import pytest
from click.testing import CliRunner

import s2s
from cli.main import main
from tests.memory import programs
from tests.memory.sweep import assert_alike

C = np.linspace(0.5, 1.5, 12)
TARGET = "tests.memory.programs:rotating"


def test_explain_shows_the_bytes_with_and_without_the_ceiling(interpreted):
    found = s2s.explain(programs.rotating, C, 40, memory=1500)
    assert found.bounded_bytes <= 1500 < found.saved_bytes and 1 < found.recomputation < 4
    assert f"recomputation factor of {found.recomputation:.2f}" in found and "checkpointed with" in found
    assert s2s.explain(programs.rotating, C, 40, memory="1MB").recomputation == 1


@pytest.mark.parametrize("tool", [s2s.source, s2s.explain])
def test_a_ceiling_that_cannot_be_shown_is_refused(tool):
    with pytest.raises(s2s.Error, match="shown only for"):
        tool(programs.calling, C, 3, memory="1MB")


@pytest.mark.slow
def test_the_source_under_a_ceiling_runs(tmp_path, budgets, interpreted):
    file = tmp_path / "bounded.py"
    file.write_text(s2s.source(programs.shots, C, 30, memory=8000))
    assert_alike(runpy.run_path(file)["value_and_grad_shots"](C, 30), s2s.value_and_grad(programs.shots)(C, 30))
    assert any(tally.repeated for tally in budgets[0].tallies.values())


@pytest.mark.slow
def test_a_generated_module_keeps_its_ceiling(tmp_path, budgets, interpreted):
    file = tmp_path / "made.py"
    done = CliRunner().invoke(
        main, ["gen", TARGET, "--types", "float64[::1], int64", "--memory", "3kB", "-o", str(file)]
    )
    assert done.exit_code == 0, done.output
    assert_alike(runpy.run_path(file)["grad_rotating"](C, 60), s2s.grad(programs.rotating)(C, 60))
    assert budgets[0].peak <= 3000 and any(tally.repeated for tally in budgets[0].tallies.values())


@pytest.mark.parametrize(("command", "said"), [("explain", "Under the ceiling of 2 kB"), ("check", "rotating")])
def test_the_command_takes_a_ceiling(command, said, tmp_path, interpreted):
    np.savez(data := tmp_path / "data.npz", c=C, steps=20)
    run = [command, TARGET, "--inputs", str(data), "--memory"]
    done = CliRunner().invoke(main, [*run, "2kB"])
    assert done.exit_code == 0 and said in done.output
    for memory, status, message in (("10", 1, "smallest that works"), ("plenty", 2, "200MB")):
        done = CliRunner().invoke(main, [*run, memory])
        assert done.exit_code == status and message in done.output
