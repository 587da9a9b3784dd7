"""Count where lookups ended, and where an accessor's cache let them begin."""

from typing import Any

import numpy as np

from vdbtool.arrays import to_host
from vdbtool.grid.access import RUN, Cache, Depth
from vdbtool.grid.layout import label
from vdbtool.query.probe import PositionError, Prober


class Tally:
    """Totals over a stream of positions. They do not depend on how it is cut into batches."""

    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        self._ends, self._starts = np.zeros((2, len(Depth)), np.int64)
        self._active = 0
        self._open_run = np.empty((0, 3))  # counted, but the next batch continues its cache

    def add(self, positions: np.ndarray) -> None:
        counted = len(self._open_run)
        if counted:
            positions = np.concatenate([self._open_run, positions])
        try:
            _, found = self._prober.look_up(positions)
        except PositionError as error:
            raise PositionError(error.row - counted, error.reason, error.remedy) from None
        self._ends += count_depths(to_host(found.depth)[counted:])
        self._starts += count_depths(to_host(found.start)[counted:])
        self._active += int(np.count_nonzero(to_host(found.active)[counted:]))
        self._open_run = positions[len(positions) - len(positions) % RUN :].copy()

    def summary(self) -> dict[str, Any]:
        return {
            "lookups": int(self._ends.sum()),
            "active": self._active,
            "levels": {label(depth): int(self._ends[depth]) for depth in Depth},
            "cache": describe_cache(self._prober.cache, self._starts),
        }


def count_depths(depths: np.ndarray) -> np.ndarray:
    return np.bincount(depths, minlength=len(Depth))


def describe_cache(cache: Cache, starts: np.ndarray) -> dict[str, Any]:
    """From the number of descents that began at each depth. Rates are shares of all lookups."""
    hits = {label(depth): int(starts[depth]) for depth in (Depth.LEAF, Depth.LOWER, Depth.UPPER)}
    return {
        "mode": label(cache),
        "hits": hits,
        "hit_rates": {level: count / max(1, int(starts.sum())) for level, count in hits.items()},
        "misses": int(starts[Depth.ROOT]),
    }
