"""One measure of progress for a job whose later stages have sizes that are not known at first."""

import threading
from collections.abc import Callable

WHOLE = 100.0


class Progress:
    """Tells ``report`` of each further share of ``WHOLE``. Any thread may advance it."""

    def __init__(self, report: Callable[[float], object] = lambda _: None) -> None:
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
