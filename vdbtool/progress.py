"""How far a job has come, and how long its stages took."""

import threading
import time
from collections.abc import Callable

WHOLE = 100.0
AdvanceShare = Callable[[float], object]  #: hears of each further share of the work, out of 1
Advance = Callable[[int], object]  #: is called with each further amount of work done
Lap = Callable[[str], None]  #: is called with the name of each stage as it ends


def ignore(_report: object) -> None:
    """A callback for when nobody is watching."""


class Stopwatch:
    """Seconds by stage. It waits for the device at each lap, so the fastest builds have none."""

    def __init__(self, synchronize: Callable[[], None]) -> None:
        self.seconds: dict[str, float] = {}
        self._synchronize, self._last = synchronize, time.perf_counter()

    def lap(self, stage: str) -> None:
        self._synchronize()
        now = time.perf_counter()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._last
        self._last = now


class Progress:
    """One measure, up to ``WHOLE``, for stages whose sizes are not all known at first.

    ``report`` is called with each further share. Any thread may advance it.
    """

    def __init__(self, report: Callable[[float], object] = ignore) -> None:
        self._report, self._lock = report, threading.Lock()
        self._done = self._end = self._rate = 0.0

    def stage(self, share: float, units: float | None) -> None:
        """The next ``units`` of work, if their number is known, take this share of what is left."""
        with self._lock:
            extent = share * (WHOLE - self._done) if units else 0.0
            self._end, self._rate = self._done + extent, extent / (units or 1)

    def advance(self, units: float) -> None:
        with self._lock:
            step = min(units * self._rate, self._end - self._done)
            if step > 0:
                self._done += step
                self._report(step)
