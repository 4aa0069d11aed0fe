"""The points of a sweep, and their launches."""

from collections.abc import Sequence
from typing import Any

from pyteems import _engines
from pyteems._fleet.runner import Launch
from pyteems._fleet.spec import RunSpec, flat
from pyteems._study.columns import LATER_SETTINGS, LETTERS, SETTINGS, SIZES, describe


def settings_of(spec: RunSpec) -> dict[str, Any]:
    """The same under the names of the columns."""
    values = {LETTERS.get(name, name): value for name, value in flat(spec).items()}
    values |= {name: usual for name, usual in LATER_SETTINGS.items() if values.get(name) is None}
    engine = spec.params.engine
    values.update(engine=_engines.name_of(engine), engine_sha256=_engines.sha256_of(engine) or None)
    return {column: values[column] for column in SETTINGS if column in values}


def label_of(spec: RunSpec) -> str:
    """The sizes, channel and engine, and any other setting that is not the default."""
    usual = settings_of(RunSpec.from_flat(clients=1, servers=1))
    always = [*SIZES, "channel", "engine"]
    return describe(
        {
            column: value
            for column, value in settings_of(spec).items()
            if column in always or (column != "E" and value != usual[column])
        }
    )


def interleaved(points: Sequence[RunSpec], repeats: int) -> list[Launch]:
    """Every point once before any point again, so that a slow spell is spread over all."""
    return [Launch(spec, repeat) for repeat in range(1, repeats + 1) for spec in points]
