"""What a user can choose about a figure. It needs no matplotlib, so commands check it early."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyteems._errors import InputError
from pyteems._formats.params import whole_number
from pyteems._formats.text import likely_fix
from pyteems._study.results import PAPER_GBPS, check_bandwidth

KINDS = ("figure7", "figure8", "steps", "core-seconds", "chart", "cdf")
STYLES = ("default", "paper")
SCALES = ("linear", "log")
_FORMATS = ("png", "pdf", "svg")

FilePath = str | os.PathLike[str]


def check_choice(what: str, given: object, choices: Collection[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"there is no {what} {given!r}; {likely_fix(str(given), choices)}")


def formats_named(text: str) -> list[str]:
    formats = [name.strip(". ").lower() for name in text.split(",")]
    for name in formats:
        check_choice("format", name, _FORMATS)
    return formats


@dataclass(frozen=True)
class FigureOptions:
    """`pyteems.plot` gives the meanings."""

    x: str | None = None
    y: str | None = None
    where: Mapping[str, object] | None = None
    series: Sequence[str] = ()
    overlays: Sequence[FilePath] = ()
    references: bool = True
    bandwidth: float = PAPER_GBPS
    style: str = "default"
    columns: int | None = None
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    labels: Sequence[str] = ()
    xscale: str | None = None
    yscale: str | None = None
    projected: bool | None = None
    axes: Sequence[Any] = ()

    def __post_init__(self) -> None:
        check_bandwidth(self.bandwidth)
        check_choice("style", self.style, STYLES)
        for scale in (self.xscale, self.yscale):
            if scale is not None:
                check_choice("scale", scale, SCALES)
        for name in ("x", "y", "title", "xlabel", "ylabel"):
            if not isinstance(text := getattr(self, name), str | None):
                raise InputError(f"{name} must be text, not {type(text).__name__}")
        if self.columns is not None:
            whole_number("columns", self.columns, 1, 2)

    @property
    def for_paper(self) -> bool:
        return self.style == "paper"

    @property
    def one_column(self) -> bool:
        return self.for_paper if self.columns is None else self.columns == 1
