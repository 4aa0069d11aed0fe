"""The points of a sweep, and their launches."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pyteems._fleet.spec import RunSpec
from pyteems._study.columns import LETTERS, SETTINGS, SIZES, describe


def flat(spec: RunSpec) -> dict[str, Any]:
    """The arguments that `RunSpec.from_flat` would take."""
    values = asdict(spec)
    return {**values.pop("params"), **values}


def settings_of(spec: RunSpec) -> dict[str, Any]:
    """The same under the names of the columns."""
    values = {LETTERS.get(name, name): value for name, value in flat(spec).items()}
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


@dataclass(frozen=True)
class Launch:
    """One start of a fleet at one point."""

    spec: RunSpec
    repeat: int = 1

    @property
    def name(self) -> str:
        """Unique, and safe as the name of a file or a job."""
        params = self.spec.params
        digest = hashlib.sha256(json.dumps(flat(self.spec), sort_keys=True).encode()).hexdigest()
        sizes = f"N{params.clients}-M{params.servers}-T{params.threads}"
        return f"{sizes}-{self.spec.channel}-{digest[:12]}-{self.repeat}"


def interleaved(points: Sequence[RunSpec], repeats: int) -> list[Launch]:
    """Every point once before any point again, so that a slow spell is spread over all."""
    return [Launch(spec, repeat) for repeat in range(1, repeats + 1) for spec in points]
