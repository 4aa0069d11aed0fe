"""When an experiment's epochs begin."""

import time
from collections.abc import Callable


class Clock:
    """Made as the warm-up epoch begins. Its times count from when the clients start to write."""

    def __init__(self, period_seconds: float, wait_until: Callable[[float], None]) -> None:
        self._period, self._wait_until = period_seconds, wait_until
        self._origin = self._due = time.monotonic()
        self._first: float | None = None

    def next_epoch(self) -> float:
        """Waits until it is due. One that is late begins at once, and is not made up for."""
        self._due = max(self._due, time.monotonic())
        self._wait_until(self._due)
        if self._first is None:
            self._first = self._due
            # However long the warm-up took, the first epoch finds one period's messages.
            self._origin = self._due - self._period if self._period else self._origin
        self._due += self._period
        return time.monotonic() - self._origin

    def measured_seconds(self) -> float:
        """From the first epoch's beginning until one more could begin."""
        return max(self._due, time.monotonic()) - (self._first or self._origin)
