"""What a check says when it passes, and when it does not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from s2s.errors import Error
from s2s.tools.check.comparison import Finding, Verdict
from s2s.tools.text import quoted


class Mismatch(Error, AssertionError):
    """A gradient has failed its check."""


@dataclass(frozen=True, repr=False)
class Report:
    """A check that has passed."""

    function: str
    arguments: tuple[str, ...]
    findings: tuple[Finding, ...]

    def _with(self, verdict: Verdict) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict is verdict]

    @property
    def error(self) -> float:
        """The largest relative difference."""
        return max((finding.relative for finding in self._with(Verdict.AGREES)), default=0.0)

    @property
    def worst(self) -> str | None:
        """The entry with the largest relative difference."""
        entries = [finding for finding in self._with(Verdict.AGREES) if finding.is_entry]
        return max(entries, key=lambda finding: finding.relative).entry if entries else None

    @property
    def kinks(self) -> list[str]:
        """The entries in which the function is not differentiable at this point."""
        found = self._with(Verdict.KINK)
        return [finding.entry for finding in [f for f in found if f.is_entry] or found]

    def __repr__(self) -> str:
        entries = sum(finding.is_entry for finding in self.findings)
        compared = _count(entries, "entry", "entries")
        if directions := len(self.findings) - entries:
            compared += f" and {_count(directions, 'random direction', 'random directions')}"
        lines = [f"ok: the gradient of `{self.function}` in {quoted(self.arguments)} agrees with finite differences"]
        worst = f"; the worst entry is {self.worst}" if self.worst else ""
        lines.append(f"  compared {compared}, to a relative error of {self.error:.1e}{worst}")
        if kinks := [finding for finding in self._with(Verdict.KINK) if finding.entry in self.kinks]:
            more = f" (and at {len(kinks) - 1} more)" * (len(kinks) > 1)
            lines.append(f"  there is a kink at {kinks[0].entry}{more}: {numbers(kinks[0])}")
            lines.append("  at a point nearby the gradient agrees, so no rule is wrong")
        if unresolved := self._with(Verdict.UNRESOLVED):
            lines.append(f"  rounding hides the slope in {len(unresolved)} of them, such as {unresolved[0].entry}")
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def _count(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"


def numbers(finding: Finding) -> str:
    slope, start = finding.slope, f"the gradient gives {finding.claimed:.8g}"
    if slope.sides:
        return f"{start}, and the slopes are {slope.sides[0]:.6g} to the left and {slope.sides[1]:.6g} to the right"
    return f"{start}, and finite differences give {slope.value:.8g} (within {slope.error:.0e}, step {slope.step:.0e})"


def worst(findings: Sequence[Finding]) -> str:
    """Of those that differ."""
    wrong = [finding for finding in findings if finding.verdict is Verdict.DIFFERS]
    entries = [finding for finding in wrong if finding.is_entry]
    first = max(entries or wrong, key=lambda finding: finding.gap)
    share = f"\n{len(entries)} of the {sum(f.is_entry for f in findings)} entries compared differ." * (len(entries) > 1)
    return f"The worst{' entry' * first.is_entry} is {first.entry}: {numbers(first)}.{share}"
