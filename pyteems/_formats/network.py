"""The network that an experiment emulates."""

from dataclasses import dataclass

from pyteems._errors import InputError
from pyteems._formats.params import real_number

_MOST_RTT_MS = 10_000  # A fleet that is silent for 30 s is taken for stuck.
_LEAST_GBPS, _MOST_GBPS = 0.001, 1000


@dataclass(frozen=True)
class Network:
    """Each value is added to what the real links do, and 0 adds nothing."""

    rtt_ms: float = 0.0
    link_gbps: float = 0.0  # What one server receives from all the others together.
    client_rtt_ms: float = 0.0

    def __post_init__(self) -> None:
        limited = self.link_gbps != 0
        for name, value in vars(self).items():
            most = _MOST_GBPS if name == "link_gbps" else _MOST_RTT_MS
            object.__setattr__(self, name, real_number(name, value, 0, most))
        if limited and self.link_gbps < _LEAST_GBPS:
            raise InputError(f"link_gbps must be at least {_LEAST_GBPS}, or 0 for no limit")
