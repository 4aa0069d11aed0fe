"""The paper's four tables, in the form that its artifact prints."""

from pathlib import Path

import pandas as pd

from pyteems._errors import InputError
from pyteems._study.columns import SIZES
from pyteems._study.results import (
    CHANNEL_FILES,
    FIGURE_FIXES,
    figure_rows,
    read_intact,
    report_omissions,
    with_network_cost,
)

CHANNEL_TITLES = {
    "id": "ID channel",
    "token": "Token channel",
    "both": "Both channels",
    "board": "Board",
    "tally": "Tally",
}


def paper_tables(folder: Path, gbps: float) -> str:
    for name in CHANNEL_FILES.values():
        if not (folder / name).exists():
            raise InputError(
                f"{folder / name} is missing; run `teems repro` without -n, "
                "or name the folder that has it with --dir"
            )
    channels = {folder / name: channel for channel, name in CHANNEL_FILES.items()}
    intact, damage = read_intact(channels)
    report_omissions(damage, anything_left=bool(intact))
    tables = {channels[file]: table for file, table in intact.items()}
    blocks = _banners(pd.concat(tables.values()), gbps)
    for figure in FIGURE_FIXES:
        for channel, table in tables.items():
            rows = figure_rows(with_network_cost(table, gbps), figure)
            body = rows[[*SIZES, "epoch_mean", "epoch_stddev"]].to_csv(
                index=False, float_format="%.3f"
            )
            blocks.append(f"=== Figure {figure} {CHANNEL_TITLES[channel]} ===\n{body.rstrip()}")
    return "\n\n".join(blocks)


def _banners(table: pd.DataFrame, gbps: float) -> list[str]:
    banners = []
    if table["backend"].notna().any():
        banners.append(f"Measured with {origin(table)}.")
    networks = set(table["network"])
    if "real" in networks:
        banners.append("*** No latency is added to points measured on a real network ***")
    if "emulated" in networks:
        banners.append("*** No latency is added to points measured on an emulated network ***")
    if "loopback" in networks:
        banners.append(
            f"*** Adding latency corresponding to {gbps:g} Gbps bandwidth between servers ***"
        )
    return banners


def origin(table: pd.DataFrame) -> str:
    """Names the backend and the hardware behind some results."""
    backends = {"native": "the native backend (no SGX)", "sgx-sim": "the sgx-sim backend (no SGX)"}
    backend = " and ".join(
        backends.get(each, f"the {each} backend") for each in table["backend"].dropna().unique()
    )
    machine = " and ".join(table["machine"].dropna().unique())
    shared = ", with more threads than cores" if table["cores_shared"].any() else ""
    place = f"{backend or 'an unrecorded backend'} on {machine or 'unrecorded hardware'}{shared}"
    insecure = " and ".join(table["engine"][table["oblivious"].eq(False)].dropna().unique())
    return f"{place}; {insecure} is INSECURE and hides nothing" if insecure else place
