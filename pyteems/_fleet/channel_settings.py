"""The settings that only one channel of an experiment has."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from pyteems._errors import InputError
from pyteems._formats.params import BOARD_LIMITS, MOST_POLL_KEYS, Params, Tally, whole_number
from pyteems._formats.tally import tally_of

_TALLY = "tally_"


class Setting(NamedTuple):
    channel: str
    default: int | float
    meaning: str


CHANNEL_SETTINGS = {
    "post_out": Setting("board", 1, "Posts that a client uploads each epoch."),
    "post_in": Setting("board", 1, "Posts that a client downloads each epoch."),
    "post_keep": Setting("board", 16, "Cells that each client has, with one post in each."),
    "follows": Setting("board", 4, "Topics that each client follows."),
    "filter_depth": Setting("board", 0, "Above 0, each follow has a filter of this depth."),
    "tally_window": Setting("tally", 1, "Epochs from one release to the next."),
    "tally_bound": Setting("tally", 100, "Values are clipped to plus or minus this."),
    "tally_rows": Setting("tally", 64, "The most keys in a release."),
    "tally_epsilon": Setting("tally", Tally.epsilon, "The privacy loss of one report."),
    "tally_delta": Setting("tally", Tally.delta, "The chance that a lone key is released."),
    "tally_keys": Setting("tally", 0, "Above 0, it is a poll with this many keys."),
    "tally_insecure_exact": Setting("tally", 0, "1 leaves out the noise and the threshold."),
}


def defaults_on(channel: object) -> dict[str, Any]:
    return {
        name: setting.default
        for name, setting in CHANNEL_SETTINGS.items()
        if isinstance(channel, str) and setting.channel == channel
    }


def settings_in(params: Params) -> dict[str, Any]:
    """Those of the channels that it has."""
    board = {name: getattr(params, name) for name in BOARD_LIMITS}
    settings = board if any(board.values()) else {}
    if tally := params.tally:
        numbers = {"keys": len(tally.keys), "insecure_exact": int(tally.insecure_exact)}
        settings |= {_TALLY + name: value for name, value in (asdict(tally) | numbers).items()}
    return settings


def params_on(channel: object, given: Mapping[str, Any]) -> Params:
    """From these settings and the fields of Params, side by side."""
    _refuse_foreign(channel, given)
    values = defaults_on(channel) | dict(given)
    tally = {
        name.removeprefix(_TALLY): values.pop(name)
        for name in list(values)
        if name.startswith(_TALLY)
    }
    if values.get("tally"):
        if both := [name for name in given if name.startswith(_TALLY)]:
            raise InputError(f"give either tally or {both[0]}")
    elif channel == "tally":
        keys = whole_number("tally_keys", tally.pop("keys"), 0, MOST_POLL_KEYS)
        exact = tally.pop("insecure_exact")
        exact = (
            exact if isinstance(exact, bool) else whole_number("tally_insecure_exact", exact, 0, 1)
        )
        try:
            values["tally"] = Tally(
                **tally, keys=list(map(str, range(keys))), insecure_exact=bool(exact)
            )
        except InputError as error:
            raise InputError(f"{_TALLY}{error}") from None
    return Params(**values)


def check_channel(channel: str, params: Params) -> None:
    _refuse_foreign(channel, settings_in(params))
    if channel == "board":
        for name in ("post_out", "post_in", "post_keep", "follows"):
            whole_number(name, getattr(params, name), 1, BOARD_LIMITS[name][1])
    elif channel == "tally":
        tally_of(params)


def _refuse_foreign(channel: object, values: Mapping[str, Any]) -> None:
    """Those of another channel would have no effect."""
    for name, setting in CHANNEL_SETTINGS.items():
        if values.get(name) and not defaults_on(channel).keys() & {name}:
            raise InputError(f"{name} needs the channel {setting.channel}, not {channel}")


def at_point(point: Mapping[str, Any], channels: list[Any]) -> dict[str, Any]:
    """In a sweep over several channels, each setting goes only to its own."""
    others = set(channels) - {point.get("channel")}
    return {
        name: value
        for name, value in point.items()
        if name not in CHANNEL_SETTINGS or CHANNEL_SETTINGS[name].channel not in others
    }
