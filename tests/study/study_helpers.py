"""Small results files, and the command line, for the tests in this folder."""

import os
from pathlib import Path

import pandas as pd
from click.testing import CliRunner

import pyteems
from pyteems._cli import main

HEADER = (
    "N,M,T,B,E,epoch_mean,epoch_stddev,epoch_max,wn_mean,wn_stddev,wn_max,"
    "bytes_mean,bytes_stddev,bytes_max"
)
# 1.625e9 bytes take one second at 13 Gbps.
ROWS = [
    "65536,4,4,256,5,0.612,0.034,0.700,0.050,0.001,0.060,100.500,1.000,162500000.000",
    "32768,4,4,256,5,0.455,0.029,0.500,0.025,0.001,0.030,100.500,1.000,16250000.000",
    "262144,16,1,256,5,1.250,0.050,1.400,0.100,0.001,0.200,100.500,1.000,1625000.000",
    "262144,4,1,256,5,3.000,0.100,3.200,0.400,0.001,0.500,100.500,1.000,1625000000.000",
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
CHILD_ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(pyteems.__file__).parents[1])}


def teems(*arguments, env=None):
    settings = {"OVERLOAD_CORES": None, "SHRINK_TO_MEM": None, **(env or {})}
    return CliRunner().invoke(main, list(map(str, arguments)), env=settings, catch_exceptions=False)


def channel_files(folder, **more_columns):
    """Writes both files as the original artifact does, with any further columns."""
    folder.mkdir(exist_ok=True)
    lines = [",".join([HEADER, *more_columns])]
    lines += [",".join([row, *map(str, more_columns.values())]) for row in ROWS]
    for channel in ("id", "token"):
        (folder / f"{channel}-channel.csv").write_text("\n".join(lines) + "\n")
    return folder


def results(count=4, **columns):
    """Points with 1 to `count` servers on a real network, with any further columns."""
    sizes = {"N": 1024, "M": range(1, count + 1), "T": 1, "B": 256, "E": 3, "launches": 1}
    words = {"channel": "id", "engine": "direct", "backend": "native", "network": "real"}
    return pd.DataFrame({**sizes, **words, "epoch_mean": 0.02, **columns})


def drawn(figure, panel=0):
    """The points in a panel, by their label in the legend."""
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    lines = [container.lines[0] for container in figure.axes[panel].containers]
    return {
        label: dict(zip(line.get_xdata(), line.get_ydata(), strict=True))
        for label, line in zip(labels, lines, strict=True)
    }
