"""Turns a sweep file, flags, or both into points."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pyteems._errors import InputError
from pyteems._fleet.channel_settings import at_point
from pyteems._fleet.runner import Launch
from pyteems._fleet.spec import RunSpec
from pyteems._formats.params import whole_number
from pyteems._formats.text import likely_fix, plain_name, read_text
from pyteems._formats.toml import MAX_TOML_BYTES, TomlError, parse_toml
from pyteems._study.axes import MAX_POINTS, values_of, warn_of_thousands
from pyteems._study.columns import LATER_SETTINGS, LETTERS, OTHER_NUMBERS
from pyteems._study.points import interleaved, label_of

VERSION = 1
MAX_REPEATS = 100
# Later ones vary faster.
PARAMETERS = (*LETTERS, *OTHER_NUMBERS, *LATER_SETTINGS, "traffic", "backend", "engine", "channel")

_BY_LETTER = {letter.lower(): name for name, letter in LETTERS.items()}
_LIST_LINE = re.compile(r"^[ \t]*+([\w-]{1,40})[ \t]*=([^\n#\"']*)", re.MULTILINE)

Axes = dict[str, list[float | str]]


class _Outline(BaseModel):
    """The keys of a sweep file that are not parameters."""

    model_config = ConfigDict(extra="allow")

    version: int = Field(default=VERSION, ge=1)
    repeats: int = Field(default=1, ge=1, le=MAX_REPEATS)
    grid: list[dict[str, Any]] = Field(default=[{}], min_length=1)


@dataclass(frozen=True)
class Definition:
    points: list[RunSpec]
    repeats: int = 1

    @property
    def launches(self) -> list[Launch]:
        return interleaved(self.points, self.repeats)


def grids_of(
    file: Path | None, flags: Mapping[str, object], repeats: int | None
) -> tuple[list[Axes], int]:
    """With the repeats. A flag that is not None takes the place of the file's value."""
    in_file, repeats_in_file = _SweepFile(file).read() if file else (iter([Axes()]), 1)
    overrides: Axes = {}
    for key, given in flags.items():
        if given is not None:
            try:
                overrides.update(_axis(key, given, PARAMETERS))
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
    grids, count = [], 0
    for grid in in_file:
        grids.append({**grid, **overrides})
        count += math.prod(map(len, grids[-1].values()))
        if count > MAX_POINTS:
            raise InputError(
                f"{file or 'the sweep'} has at least {count} points, and the limit is "
                f"{MAX_POINTS}; split it"
            )
    repeats = repeats_in_file if repeats is None else repeats
    return grids, whole_number("repeats", repeats, 1, MAX_REPEATS)


def combinations(grid: Axes) -> Iterator[dict[str, Any]]:
    names = [name for name in PARAMETERS if name in grid]
    for values in itertools.product(*(grid[name] for name in names)):
        yield at_point(dict(zip(names, values, strict=True)), grid.get("channel", []))


def define(
    file: Path | None, flags: Mapping[str, object], repeats: int | None = None
) -> Definition:
    grids, repeats = grids_of(file, flags, repeats)
    overrides = any(given is not None for given in flags.values())
    grid_of_point: dict[RunSpec, int] = {}
    for number, grid in enumerate(grids, 1):
        where = (f"{file}, grid {number}: " if len(grids) > 1 else f"{file}: ") if file else ""
        for point in _points(grid, where):
            earlier = grid_of_point.setdefault(point, number)
            # A flag may well make two grids overlap; only the file itself can be at fault.
            if earlier != number and not overrides:
                raise InputError(
                    f"{where}repeats the point {label_of(point)} of grid {earlier}; "
                    "list it once, and use repeats to run it again"
                )
    return Definition(list(grid_of_point), repeats)


def _canonical(key: str) -> str:
    name = plain_name(key).lstrip("_")
    return _BY_LETTER.get(name, name)


def _axis(key: str, given: object, known: tuple[str, ...], folder: Path = Path()) -> Axes:
    name = _canonical(key)
    if name not in PARAMETERS:
        raise InputError(f"is not a parameter; {likely_fix(key, known)}")
    return {name: values_of(name, given, folder)}


def _points(grid: Axes, where: str) -> list[RunSpec]:
    try:
        return [RunSpec.from_flat(**point) for point in combinations(grid)]
    except InputError as error:
        raise InputError(f"{where}{error}") from None


class _SweepFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = read_text(path, MAX_TOML_BYTES)

    def read(self) -> tuple[Iterator[Axes], int]:
        """Each grid when it is asked for, with the top-level values filled in, and the repeats."""
        try:
            outline = _Outline.model_validate(self._by_name(parse_toml(self._text), 0))
        except TomlError as error:
            raise InputError(
                f"{self._path} is not valid TOML: {error}. Give each key once, with straight "
                'quotes around words and ranges, as in channel = "id" or clients = "2^15..2^20"'
            ) from None
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            fix = "start each one with [[grid]]" if key == "grid" else problem["msg"].lower()
            raise self._refusal(key, 0, fix) from None
        if outline.version > VERSION:
            raise self._refusal("version", 0, "the file is for a newer pyteems; upgrade to read it")
        shared = self._axes(outline.model_extra or {}, 0)
        for match in _LIST_LINE.finditer(self._text):
            warn_of_thousands(_canonical(match[1]), match[2], f"{self._path}, ")
        return (
            {**shared, **self._axes(self._by_name(grid, number), number)}
            for number, grid in enumerate(outline.grid, 1)
        ), outline.repeats

    def _by_name(self, table: dict[str, Any], grid: int) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for key, value in table.items():
            if _canonical(key) in named:
                raise self._refusal(_canonical(key), grid, "is given twice; keep one")
            named[_canonical(key)] = value
        return named

    def _axes(self, table: dict[str, Any], grid: int) -> Axes:
        axes: Axes = {}
        known = PARAMETERS if grid else (*PARAMETERS, *_Outline.model_fields)
        for key, given in table.items():
            if isinstance(given, dict):
                fix = "is a table; put parameters at the top of the file or under [[grid]]"
                raise self._refusal(key, grid, fix)
            if key in _Outline.model_fields:
                raise self._refusal(key, grid, "belongs at the top, before the first [[grid]]")
            try:
                axes.update(_axis(key, given, known, self._path.parent))
            except InputError as error:
                raise self._refusal(key, grid, str(error)) from None
        return axes

    def _refusal(self, key: str, grid: int, problem: str) -> InputError:
        """Finds the key's line, which tomllib does not keep. Grid 0 is the top of the file."""
        grids_passed = 0
        for number, line in enumerate(self._text.split("\n"), 1):
            name = line and _canonical(re.split(r"[=\]]", line)[0].strip(" \t[\"'"))
            if name == key and grids_passed >= grid:
                return InputError(f"{self._path}, line {number}, {key[:40]}: {problem}")
            grids_passed += name == "grid"
        return InputError(f"{self._path}, {key[:40]}: {problem}")
