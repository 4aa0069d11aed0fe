"""How far ahead a link sends its bundles, and how long it waits. Only the network decides both."""

import logging
import math
import statistics
from collections import deque

_MOST_LEAD = 63
_MISSES_BEFORE_WARNING = 8
_GRACE_SECONDS = 5.0
_UNKNOWN_PERIOD_SECONDS = 10.0
_SHORTEST_SAFE_PERIOD_MS = 16
# The mail handler's time for each event. A bundle that left sooner would show how long it worked.
HANDLER_SECONDS = 0.2

log = logging.getLogger("pyteems.client")


class Pace:
    """Outlives its links. Times are in seconds, from any monotonic clock."""

    def __init__(self, period_ms: int = 0, stride: int = 1) -> None:
        self.stride = stride  # The client takes part in every so many epochs.
        self.period_ms = period_ms
        self.lead = 0  # Its epochs between the next and the one that a bundle is for.
        self._gaps: deque[float] = deque(maxlen=5)
        self._timeouts = 0
        self._misses = 0
        self._warned_of_lead = self._warned_of_haste = False
        self._last_event = -math.inf
        self.begin_link()

    def begin_link(self) -> None:
        self.lead = 0
        self._round_trip = math.inf
        self._last_mailbox: float | None = None
        self._may_lead = False
        self._judged_from = 0  # Bundles for earlier epochs left with a shorter lead.

    @property
    def patience(self) -> float:
        """The silence after which a link counts as dead."""
        period = self.period_ms / 1000 or _UNKNOWN_PERIOD_SECONDS
        return (_GRACE_SECONDS + 3 * period * self.stride) * 2.0**self._timeouts

    def timed_out(self) -> None:
        """The epochs may have become longer, so the next link waits twice as long."""
        self._timeouts = min(self._timeouts + 1, 16)

    def delay_of(self, needs_bundle: bool, now: float) -> float:
        """How long an event waits. The host sets the clock, and could send two in a burst."""
        gap = min(HANDLER_SECONDS, self.period_ms * self.stride / 2000) if needs_bundle else 0.0
        self._last_event = max(now, self._last_event + gap)
        return self._last_event - now

    def round_trip(self, seconds: float) -> None:
        self._round_trip = min(self._round_trip, seconds)

    def joined(self, epoch: int, may_lead: bool) -> None:
        self._may_lead = may_lead
        self._lead_by(int(self._periods_away()), epoch)
        self._judged_from = (
            epoch + self.lead * self.stride + 1
        )  # The first bundle leaves in mid-epoch.

    def mailbox(self, epoch: int, included: bool, now: float) -> None:
        if self._last_mailbox is not None:
            self._gaps.append((now - self._last_mailbox) / self.stride)
            self.period_ms = min(max(round(1000 * statistics.median(self._gaps)), 1), 2**31)
            self._timeouts = 0
            self._warn_of_haste()
        self._last_mailbox = now
        self._misses = 0 if included else self._misses + 1
        if self._misses == _MISSES_BEFORE_WARNING + self.lead:
            log.warning(
                "nothing is being sent: the fleet took none of the last %d bundles. The round "
                "trip takes %.0f ms and an epoch %d ms",
                *(self._misses, 1000 * self._round_trip, self.period_ms),
            )
        if not included and epoch >= self._judged_from:
            away = self._periods_away()
            # Misses that distance cannot explain would not be cured by a longer lead.
            self._lead_by(min(max(self.lead + 1, int(away)), int(2 * away + 0.75)), epoch + 1)

    def _warn_of_haste(self) -> None:
        if self.period_ms * self.stride < _SHORTEST_SAFE_PERIOD_MS and not self._warned_of_haste:
            self._warned_of_haste = True
            log.warning(
                "mailboxes come every %d ms. At that pace the operator can time this client's "
                "work on them, and so learn when mail arrives",
                self.period_ms,
            )

    def _periods_away(self) -> float:
        return 1000 * self._round_trip / (self.period_ms * self.stride) if self.period_ms else 0.0

    def _lead_by(self, epochs: int, open_epoch: int) -> None:
        epochs = min(epochs, _MOST_LEAD)
        if not self._may_lead or epochs <= self.lead:
            return
        self.lead, self._judged_from = epochs, open_epoch + epochs * self.stride
        if not self._warned_of_lead:
            self._warned_of_lead = True
            log.warning(
                "the round trip takes %.0f ms and an epoch %d ms, so bundles leave ahead of their "
                "epoch, and a visit must last more than %d epochs to send anything",
                *(1000 * self._round_trip, self.period_ms, epochs),
            )
