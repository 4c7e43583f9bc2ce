"""A recorded call takes several frames, so the limit on recursion is raised while anything is being recorded."""

from __future__ import annotations

import sys
import threading

_FRAMES_PER_CALL = 7
_HIGHEST = 8000  # some of those frames are on the C stack


class _Deeper:
    def __init__(self) -> None:
        self.lock, self.users, self.usual, self.raised = threading.Lock(), 0, 0, 0

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.usual = sys.getrecursionlimit()
                self.raised = max(self.usual, min(self.usual * _FRAMES_PER_CALL, _HIGHEST))
                sys.setrecursionlimit(self.raised)

    def __exit__(self, *details: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users and sys.getrecursionlimit() == self.raised:
                sys.setrecursionlimit(self.usual)


DEEPER = _Deeper()
