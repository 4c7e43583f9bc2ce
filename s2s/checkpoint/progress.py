"""One bar, on standard error, through both sweeps of a time loop."""

from __future__ import annotations

from typing import Any

_KNOWN = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"
_UNKNOWN = "{desc}: {n} steps [{elapsed}]"
_TICKS = 1000


class Progress:
    """The forward sweep is the first half of the bar. Where its length is unknown, it is a count of steps."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._reversing = 0  # loops whose reverse is still to come, and how many there were
        self._loops = 0
        self.measured = False  # some loop has told its length

    def forward(self, done: int, total: int | None) -> None:
        if total is None:
            self._show("forward", done, None)
        else:
            self.measured = True
            self._show("forward", _TICKS * min(done, total) // max(2 * total, 1), _TICKS)

    def finished_forward(self) -> None:
        self._loops = self._reversing = self._reversing + 1

    def reverse(self, done: int, total: int) -> None:
        share = (self._loops - self._reversing + done / max(total, 1)) / max(self._loops, 1)
        self._show("reverse", int(_TICKS * (1 + min(max(share, 0), 1)) / 2), _TICKS)

    def finished_reverse(self) -> None:
        self._reversing -= 1
        self.reverse(0, 1)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._reversing = None, self._loops

    def _show(self, sweep: str, count: int, total: int | None) -> None:
        form = _UNKNOWN if total is None else _KNOWN
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(desc=sweep, total=total, bar_format=form, miniters=0)
        bar = self._bar
        changed = bar.desc != sweep or bar.total != total
        bar.desc, bar.total, bar.bar_format = sweep, total, form
        if changed or count < bar.n:
            bar.n = bar.last_print_n = count
            bar.refresh()
        else:
            bar.update(count - bar.n)
