"""A sweep over one trace. Its folder has a file for each replay, and a summary made from them."""

import hashlib
import json
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pyteems._backend import check_backend
from pyteems._errors import InputError, OmissionWarning, TeemsError
from pyteems._files import locked, write_durably
from pyteems._remote.deployment import Deployment
from pyteems._study.columns import describe, rounded, varying
from pyteems._study.definition import combinations, grids_of
from pyteems._study.results import SUMMARY_FILE
from pyteems._traces.api import replays_table
from pyteems._traces.replay import play
from pyteems._traces.spec import ReplaySpec
from pyteems._traces.trace import Trace, TraceSource, load_trace

REPLAYS = "replays"
MEASURES = ["sent", "delivered", "dropped", "pairs_without_token", "latency_p50", "latency_p99"]
_FORMAT_VERSION = 1

Row = dict[str, Any]


def sweep_trace(
    source: TraceSource,
    file: Path | None,
    flags: Mapping[str, object],
    repeats: int | None,
    deployment: Deployment,
    out: Path | None,
) -> pd.DataFrame:
    """Runs the replays that `out` lacks, and returns these points. Without `out`, lists them."""
    grids, repeats = grids_of(file, flags, repeats)
    if repeats > 1 or deployment != Deployment():
        raise InputError(
            "a trace is replayed once and in this process; drop repeats, hosts or slurm"
        )
    trace = load_trace(source)
    specs = [ReplaySpec.of(trace, **point) for grid in grids for point in combinations(grid)]
    points = {_name(trace, spec): spec for spec in specs}
    settings = pd.DataFrame([spec.columns() for spec in points.values()])
    if out is None:
        return settings
    for spec in points.values():
        check_backend(spec.backend)
    if (out / SUMMARY_FILE).exists() and not (out / REPLAYS).is_dir():
        raise InputError(f"{out} holds results that are no replays; choose another folder")
    try:
        (out / REPLAYS).mkdir(parents=True, exist_ok=True)
        with locked(out / REPLAYS / ".lock"):
            rows = _fill(out, trace, points, varying(settings, list(settings.columns)))
    except BlockingIOError:
        raise InputError(f"another sweep is writing {out}; wait, or use another") from None
    except OSError as error:
        raise TeemsError(f"cannot write the folder {out}: {error.strerror}") from None
    return replays_table([rows[name] for name in points])


def load_replays(folder: Path) -> pd.DataFrame:
    rows, damaged = _read(folder)
    for file in damaged:
        message = f"{file} is damaged. It is left out, and its sweep would run it again"
        warnings.warn(message, OmissionWarning, stacklevel=1)
    if not rows:
        raise InputError(f"{folder} holds no finished replay")
    return replays_table(_in_order(rows))


def _fill(
    out: Path, trace: Trace, points: dict[str, ReplaySpec], shown: list[str]
) -> dict[str, Row]:
    rows, _ = _read(out)
    for place, (name, spec) in enumerate(points.items(), 1):
        if name not in rows:
            label = describe({each: spec.columns().get(each) for each in shown})
            print(f"[{place}/{len(points)}] replaying {label}".rstrip(), file=sys.stderr)
            rows[name] = play(trace, spec).summary() | {"format": _FORMAT_VERSION}
            write_durably(out / REPLAYS / f"{name}.json", json.dumps(rows[name]).encode(), 0o666)
            _write_summary(out, rows)
    _write_summary(out, rows)  # Mends it after a kill.
    return rows


def _write_summary(out: Path, rows: dict[str, Row]) -> None:
    table = pd.DataFrame(_in_order(rows))
    # A spreadsheet would take such a name for a formula.
    table["trace"] = table["trace"].str.replace(r"^(?=[-+=@\s])", "./", regex=True)
    text = rounded(table).to_csv(index=False)
    write_durably(out / SUMMARY_FILE, text.encode(errors="backslashreplace"), 0o666)


def _name(trace: Trace, spec: ReplaySpec) -> str:
    point = json.dumps([trace.sha256, spec.columns()], sort_keys=True)
    return f"{spec.channel}-{spec.epoch_ms}ms-{hashlib.sha256(point.encode()).hexdigest()[:12]}"


def _in_order(rows: dict[str, Row]) -> list[Row]:
    return sorted(rows.values(), key=lambda row: (row["trace"], row["channel"], row["epoch_ms"]))


def _read(folder: Path) -> tuple[dict[str, Row], list[Path]]:
    rows, damaged = {}, []
    for file in sorted((folder / REPLAYS).glob("[!.]*.json")):
        try:
            row = json.loads(file.read_bytes() if file.is_file() else b"")
            is_newer = row["format"] > _FORMAT_VERSION
            is_whole = is_newer or _is_whole(row)
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            is_newer = is_whole = False
        if is_newer:
            raise InputError(f"{file} is from a newer pyteems; upgrade to read it")
        if is_whole:
            rows[file.stem] = row
        else:
            damaged.append(file)
    return rows, damaged


def _is_whole(row: Row) -> bool:
    return (
        all(isinstance(row[name], str) for name in ("trace", "channel", "backend"))
        and all(
            row[name] >= 0 for name in ("epoch_ms", *MEASURES[: None if row["delivered"] else -2])
        )
        and row["sent"] == row["delivered"] + row["dropped"]
    )
