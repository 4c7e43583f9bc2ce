"""The tasks of `multiprocessing`'s pool of threads run at once and in order, as the pool might run them."""

from __future__ import annotations

from multiprocessing.pool import Pool
from typing import Any

from s2s.host.calls import no_rule
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.table import Args, Kwargs, handles


@handles(Pool.map, Pool.starmap, Pool.imap, Pool.imap_unordered, always=True)
def _pool_map(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if not touches(level, args[1:], kwargs):
        return level.lower(function, *args, **kwargs)
    if type(args[0]).__name__ != "ThreadPool" or len(args) < 3:
        raise no_rule(level, function, "which hands it to other processes; use a ThreadPool or a plain loop")
    spread = function.__name__ == "starmap"
    results = [level.call(args[1], *(level.hooks.iterate(t) if spread else [t])) for t in level.hooks.iterate(args[2])]
    return iter(results) if function.__name__.startswith("imap") else results
