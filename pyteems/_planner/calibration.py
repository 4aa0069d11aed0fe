"""Fits CPU seconds to the work that the schedule counts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import nnls  # type: ignore[import-untyped]

from pyteems._formats.params import Params, clients_on
from pyteems._planner.work import StepWork, work_of

# The cost of a call can be told from that of a row only if their ratio varies this much.
_LEAST_RANGE = 8


class Rate(NamedTuple):
    row_seconds: float
    call_seconds: float


@dataclass(frozen=True)
class Calibration:
    rates: dict[str, Rate]
    imbalance: float = 1  # The slowest server's time in each round, over the mean.
    serial_share: float | None = None  # Of the work that threads do not share. None if unknown.
    socket_seconds: float = 0  # For each client, as is the next.
    save_seconds: float = 0

    @classmethod
    def of(cls, table: pd.DataFrame, params: Params) -> Self:
        """From points with shared sockets, which differ from `params` only in their sizes."""
        works = [work_of(each).steps for each in _sized(params, table)]
        seconds = table.filter(regex="^step_").fillna(0).div(table["M"], axis="index")
        rates = {
            step: _fit([each[step] for each in works], seconds.get(f"step_{step}"))
            for step in works[0]
        }
        off_path = seconds["step_ingest"] + seconds["step_precompute"]
        # The database's time lies on the path, but `with_hosts` accounts for it.
        saving = seconds.pop("step_save") if "step_save" in seconds else 0
        path = (seconds.sum(axis="columns") - off_path).clip(lower=1e-9)
        projected = table["projected"] - saving

        def share_of_path(threads: int) -> float:
            chosen = table["T"] == threads
            return float(projected[chosen].sum() / path[chosen].sum())

        fewest, most = int(table["T"].min()), int(table["T"].max())
        imbalance = max(share_of_path(1), 1) if fewest == 1 else 1
        if most == 1:
            return cls(rates, imbalance)
        serial = (share_of_path(most) / imbalance - 1 / most) / (1 - 1 / most)
        return cls(rates, imbalance, min(max(serial, 0), 1))

    def with_hosts(self, table: pd.DataFrame, params: Params, sockets: str) -> Self:
        """Adds what the database takes, and what a socket for each client adds to its traffic."""
        saved = table.reindex(columns=["step_save"])["step_save"].fillna(0)
        own, stored = table["sockets"] == "per-client", table["backlog"] > 0
        socket_seconds = save_seconds = 0.0
        if sockets == "per-client":
            sized = _sized(params, table[own])
            known = sum(
                each.servers * self.step_seconds(each)[step]
                for each in sized
                for step in ("ingest", "release")
            )
            spent = (table["step_ingest"] + table["step_release"])[own].sum()
            socket_seconds = max(spent - known, 0) / table.loc[own, "N"].sum()
        if params.backlog:
            save_seconds = saved[stored].sum() / table.loc[stored, "N"].sum()
        return replace(self, socket_seconds=float(socket_seconds), save_seconds=float(save_seconds))

    def step_seconds(self, params: Params) -> dict[str, float]:
        """One server's CPU time in the work that its threads share."""
        return {
            step: self.rates[step].row_seconds * work.rows
            + self.rates[step].call_seconds * work.calls
            for step, work in work_of(params).steps.items()
            if step in self.rates
        }

    def host_seconds(self, params: Params) -> dict[str, float]:
        """The same for the work that only its main thread does."""
        clients = clients_on(params, 0)
        return {"sockets": self.socket_seconds * clients, "save": self.save_seconds * clients}

    def slowdown(self, threads: int) -> float:
        """Elapsed time over CPU time, by Amdahl's law."""
        serial = 1 if self.serial_share is None else self.serial_share
        return self.imbalance * (serial + (1 - serial) / threads)


def _sized(params: Params, table: pd.DataFrame) -> list[Params]:
    return [
        replace(params, clients=int(clients), servers=int(servers))
        for clients, servers in zip(table["N"], table["M"], strict=True)
    ]


def _fit(works: list[StepWork], seconds: "pd.Series[float] | None") -> Rate:
    if seconds is None or not seconds.any():
        return Rate(0, 0)
    counts = np.array([(work.rows, work.calls) for work in works], float)
    ratios = counts[:, 0] / counts[:, 1]
    if ratios.max() < _LEAST_RANGE * ratios.min():
        return Rate(float(seconds.sum() / counts[:, 0].sum()), 0)
    # Between absolute errors, which ignore small points, and relative ones, which trust them as
    # much as those that have outgrown the caches.
    times = seconds.to_numpy(float)
    weights, scales = 1 / np.sqrt(times.clip(min=1e-6)), counts.max(axis=0)
    fitted, _ = nnls(counts / scales * weights[:, None], times * weights)
    return Rate(*map(float, fitted / scales))
