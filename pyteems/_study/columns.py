"""The columns of a table of results. docs/experiments.md gives their meanings and units."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from pyteems._fleet.channel_settings import CHANNEL_SETTINGS
from pyteems._formats.params import CHANNELS
from pyteems._formats.schedule import STEPS
from pyteems._study.sheets import Kind

FORMAT_VERSION = 1

# The parameters that the paper's CSVs name by a letter.
LETTERS = {"clients": "N", "servers": "M", "threads": "T", "msg_size": "B", "epochs": "E"}
SIZES = ["N", "M", "T", "B"]
OTHER_NUMBERS = ("token_out", "token_in", "id_out", "id_in", "token_cycle", "seed")
# Results of 0.1.0 lack these, and count as having these values.
LATER_SETTINGS: dict[str, float | str] = {
    "rtt_ms": 0.0,
    "link_gbps": 0.0,
    "client_rtt_ms": 0.0,
    "epoch_ms": 0,
    "load": 0.0,
    "online": 1.0,
    "session_epochs": 10,
    "backlog": 0,
    "sockets": "shared",
    **{name: type(setting.default)() for name, setting in CHANNEL_SETTINGS.items()},
}
SETTINGS = [
    *(*SIZES, "E", "channel", "engine", "backend", "network", "traffic"),
    *(*OTHER_NUMBERS, "engine_sha256", *LATER_SETTINGS),
]

# Each measure that has an interval, and the column of its mean.
MEANS = {
    "epoch": "epoch_mean",
    "wn": "wn_mean",
    "bytes": "bytes_mean",
    "cpu": "cpu",
    "projected": "projected",
}
LOAD_MEASURES = {
    "latency_p50": "Median latency (s)",
    "latency_p99": "99th percentile of the latency (s)",
    "throughput": "Messages delivered a second",
    "period": "Time from one epoch to the next (s)",
    "client_bytes": "What one client moves in an epoch (bytes)",
}
LOAD_COUNTS = ("queued", "stored", "waiting")
POOLED = [f"{name}_{of}" for name in ("epoch", "wn", "bytes") for of in ("mean", "stddev", "max")]
STEP_COLUMNS = [f"step_{step}" for step in STEPS]
COUNTS = ("sent", "delivered", "dropped", "wrong")

# In the order of summary.csv.
KINDS: dict[str, Kind] = {
    **dict.fromkeys([*SIZES, "E"], int),
    **dict.fromkeys(POOLED, float),
    "channel": CHANNELS,
    "engine": str,
    "backend": str,
    "network": ("loopback", "real", "emulated", "modelled"),
    "cpu": float,
    "projected": float,
    "launches": int,
    **{f"{measure}_ci95": float for measure in MEANS},
    **dict.fromkeys(STEP_COLUMNS, float),
    **dict.fromkeys(("peak_rss_bytes", *COUNTS), int),
    "traffic": str,
    **dict.fromkeys(OTHER_NUMBERS, int),
    "cores_shared": ("true", "false"),
    "machine": str,
    "attestation": str,
    "format": int,
    "engine_sha256": str,
    "oblivious": ("true", "false"),
    "rounds": int,
    **{name: type(usual) for name, usual in LATER_SETTINGS.items()},
    **dict.fromkeys(LOAD_MEASURES, float),
    **{f"{measure}_ci95": float for measure in LOAD_MEASURES},
    **dict.fromkeys(LOAD_COUNTS, int),
    "latency_histogram": str,
}

MEASURES = {
    "epoch_mean": "Epoch time (s)",
    "epoch_stddev": "Deviation of the epoch time (s)",
    "epoch_max": "Longest epoch time (s)",
    "wn_mean": "Precomputation on one server (s)",
    "wn_stddev": "Deviation of the precomputation (s)",
    "wn_max": "Longest precomputation (s)",
    "bytes_mean": "Bytes that one server sends",
    "bytes_stddev": "Deviation of the bytes sent",
    "bytes_max": "Most bytes that one server sends",
    "cpu": "Total core-seconds for an epoch",
    "projected": "Projected epoch time (s), a model",
    **{f"step_{step}": f"Total core-seconds to {step}" for step in STEPS},
    "rounds": "Rounds between servers in an epoch",
    "peak_rss_bytes": "Peak memory of all servers (bytes)",
    **{count: f"Messages {count}" for count in COUNTS},
    **LOAD_MEASURES,
    **{count: f"Messages still {count} at the end" for count in LOAD_COUNTS},
}


def own_steps(names: Iterable[object]) -> list[str]:
    """Among these columns, those of steps that an engine added."""
    steps = (name for name in map(str, names) if re.fullmatch("step_[a-z0-9_]{1,31}", name))
    return sorted(set(steps).difference(STEP_COLUMNS))


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """To six decimals, for a file. A δ can be far smaller."""
    return table.round({column: 6 for column in table if column != "tally_delta"})


def interval_column(column: str) -> str:
    return f"{column.removesuffix('_mean')}_ci95"


def varying(table: pd.DataFrame, among: list[str] = SETTINGS) -> list[str]:
    """The settings that differ between rows."""
    return [column for column in among if table[column].nunique() > 1]


def describe(settings: Mapping[Any, Any]) -> str:
    """Such as `N=1024, M=4, id, waksman`."""
    return ", ".join(
        _described(column, value) for column, value in settings.items() if pd.notna(value)
    )


def _described(column: str, value: Any) -> str:
    if column == "engine_sha256":
        return f"source {value[:8]}"
    return value if isinstance(value, str) else f"{column}={value_text(value)}"


def value_text(value: Any) -> str:
    """A whole number keeps every digit, also where its column holds floats."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:g}"
    return str(value)
