"""The settings of one replay."""

from dataclasses import dataclass
from typing import Any

from pyteems import _engines
from pyteems._backend import BACKENDS
from pyteems._errors import InputError
from pyteems._fleet.channel_settings import CHANNEL_SETTINGS, check_channel, params_on, settings_in
from pyteems._formats.params import Params, on_channel, whole_number
from pyteems._formats.text import likely_fix
from pyteems._traces.trace import MAX_EPOCH_MS, Trace

CHANNELS = ("id", "token", "board", "tally")
SLOTS = ("token_out", "token_in", "id_out", "id_in", "token_cycle")
# The fleet's shape changes no result, so it is the cheapest unless given.
DEFAULTS: dict[str, Any] = {
    "epoch_ms": 1000,
    "channel": "id",
    **dict.fromkeys(SLOTS, 1),
    "servers": 1,
    "threads": 1,
    "msg_size": 64,
    "engine": "direct",
    "backend": "native",
}


@dataclass(frozen=True)
class ReplaySpec:
    params: Params  # Before `channel` is applied.
    channel: str
    epoch_ms: int
    backend: str

    @classmethod
    def of(cls, trace: Trace, /, **settings: Any) -> "ReplaySpec":
        for name in settings:
            if name not in (known := DEFAULTS | CHANNEL_SETTINGS):
                raise InputError(f"a replay has no setting {name}; {likely_fix(name, known)}")
        values = DEFAULTS | settings
        for name, choices in (("channel", CHANNELS), ("backend", BACKENDS)):
            if values[name] not in choices:
                raise InputError(f"{name} must be {' or '.join(choices)}, not {values[name]!r}")
        channel, backend = str(values.pop("channel")), str(values.pop("backend"))
        epoch_ms = whole_number("epoch_ms", values.pop("epoch_ms"), 1, MAX_EPOCH_MS)
        params = params_on(channel, {"clients": len(trace.users), **values})
        check_channel(channel, params)
        for name in (f"{channel}_out", f"{channel}_in"):
            if name in SLOTS and not getattr(params, name):
                raise InputError(f"a replay on the {channel} channel needs {name} of at least 1")
        return cls(params, channel, epoch_ms, backend)

    @property
    def effective(self) -> Params:
        return on_channel(self.params, self.channel)

    def columns(self) -> dict[str, Any]:
        """Under their names in every table of results."""
        params = self.params
        return {
            "N": params.clients,
            "M": params.servers,
            "T": params.threads,
            "B": params.msg_size,
            "channel": self.channel,
            "engine": _engines.name_of(params.engine),
            "engine_sha256": _engines.sha256_of(params.engine) or None,
            "backend": self.backend,
            "epoch_ms": self.epoch_ms,
            **{name: getattr(params, name) for name in SLOTS},
            **settings_in(params),
        }
