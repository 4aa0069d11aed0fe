"""Turns launches into rows: one for each point, or one for each server and epoch."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from pydantic import AwareDatetime, BaseModel

from pyteems._fleet.records import RunResult, latency_figures
from pyteems._fleet.runner import Launch
from pyteems._fleet.spec import RunSpec
from pyteems._study.columns import (
    COUNTS,
    FORMAT_VERSION,
    KINDS,
    LATER_SETTINGS,
    LOAD_COUNTS,
    LOAD_MEASURES,
    MEANS,
    POOLED,
    STEP_COLUMNS,
    interval_column,
    own_steps,
)
from pyteems._study.intervals import half_width
from pyteems._study.points import settings_of
from pyteems._study.provenance import Provenance


class LaunchRecord(BaseModel):
    """A launch that succeeded, as it is stored."""

    format: int = FORMAT_VERSION
    repeat: int
    ended: AwareDatetime
    provenance: Provenance
    result: RunResult

    @classmethod
    def now(cls, result: RunResult, provenance: Provenance, repeat: int = 1) -> "LaunchRecord":
        origin = provenance.with_run(result)
        return cls(repeat=repeat, ended=datetime.now(UTC), provenance=origin, result=result)

    @property
    def launch(self) -> Launch:
        return Launch(self.result.spec, self.repeat)


def by_point(launches: Iterable[LaunchRecord]) -> dict[tuple[RunSpec, str], list[LaunchRecord]]:
    points = defaultdict(list)
    for each in launches:
        points[each.result.spec, each.result.network].append(each)
    return points


def summary_row(launches: Sequence[LaunchRecord]) -> dict[str, Any]:
    """Pools the launches of one point."""
    results = [each.result for each in launches]
    each_launch = pd.DataFrame([result.summary() for result in results]).rename(
        columns={"cpu_mean": "cpu", "projected_mean": "projected"}
    )
    records = [record for result in results for record in result.records]
    pooled = replace(results[0], records=records).summary()
    steps = each_launch.reindex(columns=[*STEP_COLUMNS, *own_steps(each_launch)], fill_value=0.0)
    return {
        **settings_of(results[0].spec),
        **{column: pooled[column] for column in POOLED},
        "network": results[0].network,
        "cpu": each_launch["cpu"].mean(),
        "projected": each_launch["projected"].mean(),
        "launches": len(results),
        **{interval_column(mean): half_width(list(each_launch[mean])) for mean in MEANS.values()},
        **{column: steps[column].mean() for column in steps.columns},
        "peak_rss_bytes": each_launch["peak_rss_bytes"].max(),
        **{count: each_launch[count].sum() for count in COUNTS},
        "cores_shared": any(result.cores_shared for result in results),
        "machine": " and ".join(dict.fromkeys(each.provenance.hardware for each in launches)),
        "attestation": launches[0].provenance.attestation,
        "format": FORMAT_VERSION,
        "oblivious": results[0].oblivious,
        "rounds": results[0].rounds,
        **_load_figures(each_launch),
        **{name: value or math.nan for name, value in latency_figures(results).items()},
    }


def _load_figures(each_launch: pd.DataFrame) -> dict[str, float]:
    """Of the launches that have them, which those of 0.1.0 do not."""
    known = {name: each_launch[name].dropna().astype(float) for name in LOAD_MEASURES}
    return {
        **{name: values.mean() for name, values in known.items()},
        **{interval_column(name): half_width(list(values)) for name, values in known.items()},
        **{name: pd.to_numeric(each_launch[name]).sum(min_count=1) for name in LOAD_COUNTS},
    }


def summary_table(rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows))
    added = own_steps(table)
    table = table.reindex(columns=[*KINDS, *added]).fillna(dict.fromkeys(added, 0.0))
    return table.sort_values(["channel", "T", "M", "N"], kind="stable", ignore_index=True)


def records_table(launches: Iterable[LaunchRecord]) -> pd.DataFrame:
    rows = []
    for measured in launches:
        result = measured.result
        shared = {**settings_of(result.spec), "network": result.network, "repeat": measured.repeat}
        for record in result.records:
            plain = {name: value for name, value in vars(record).items() if type(value) is not dict}
            steps = {f"step_{step}": seconds for step, seconds in record.steps.items()}
            marks = {
                "format": FORMAT_VERSION,
                "oblivious": result.oblivious,
                "rounds": result.rounds,
            }
            rows.append({**shared, **plain, **steps, **marks})
    table = pd.DataFrame(rows)
    # Later columns go last, so that the earlier ones keep their places.
    later = ["engine_sha256", "oblivious", "rounds", *LATER_SETTINGS, "ecalls", *own_steps(table)]
    table = table.reindex(columns=[*(each for each in table.columns if each not in later), *later])
    return table.fillna(dict.fromkeys(own_steps(table), 0.0))
