"""The ratios that the benchmark reports, and the most that each should be at 2^20 rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pyteems import _core
from pyteems._bench.cases import BareSockets, Case, Epochs, PlainCopy, Primitive, Yardstick
from pyteems._bench.restarts import Restarts


class Figure(NamedTuple):
    case: Case
    name: str


class Count(NamedTuple):
    """For a count, which stands alone or is held against this multiple of N."""

    scale: float | None = None


S = Figure(Yardstick(), "sort")
TOKEN, ID = Epochs("token"), Epochs("id")


@dataclass(frozen=True)
class Target:
    label: str
    figure: Figure
    most: float | None
    against: Figure | Count | float = S  # A number is that share of N·B bytes.


def _cpu(case: Epochs) -> Figure:
    return Figure(case, "cpu_mean")


def _epoch(case: Epochs) -> Figure:
    return Figure(case, "epoch_mean")


def _primitive(name: str, **shape: int) -> Figure:
    return Figure(Primitive(name, **shape), "cpu")


def main_targets() -> list[Target]:
    return [
        Target("plain copy", Figure(PlainCopy(), "cpu"), None),
        Target("sort", _primitive("sort"), 0.5),
        Target("shuffle", _primitive("shuffle"), 0.5),
        Target("compact", _primitive("compact"), 0.08),
        Target("expand", _primitive("expand"), None),
        Target("token: cpu, M=4", _cpu(TOKEN), 2.0),
        Target("id: cpu, M=4", _cpu(ID), 2.4),
        Target("token: bytes, M=4 / (N·B/M)", Figure(TOKEN, "bytes_max"), 1.55, 1 / 4),
        Target("id: bytes, M=4 / (N·B/M)", Figure(ID, "bytes_max"), 1.75, 1 / 4),
        Target("token: memory, M=4 / (N·B)", Figure(TOKEN, "peak_rss_bytes"), 3.5, 1),
        Target("id: memory, M=4 / (N·B)", Figure(ID, "peak_rss_bytes"), 3.5, 1),
    ]


def further_targets() -> list[Target]:
    targets = [
        Target(
            f"{name}: one row more / 2^k", _primitive(name, extra_rows=1), 1.25, _primitive(name)
        )
        for name in ("sort", "shuffle", "compact")
    ]
    targets += [
        Target(
            f"sort: B={width} / B=256", _primitive("sort", width=width), None, _primitive("sort")
        )
        for width in (64, 1024)
    ]
    for base, scatter in (
        (TOKEN, _scatter(TOKEN, cpu=1.8, epoch=0.75, rounds=2, sent=1.6)),
        (ID, _scatter(ID, cpu=2.0, epoch=0.85, rounds=4, sent=1.7)),
    ):
        lines = _scaling(base) + scatter
        targets += [replace(each, label=f"{base.channel}: {each.label}") for each in lines]
    aged = Restarts()
    own = replace(TOKEN, scale=1 / 16, sockets="per-client")
    return [
        *targets,
        *_board(),
        *_tally(),
        Target("sockets: cpu / bare epoll", _cpu(own), 1.5, Figure(BareSockets(own), "cpu")),
        Target("sockets: ECALLs / clients", Figure(own, "ecalls"), 0.02, Count(own.scale)),
        Target("ingest, 1024 restarts / none", Figure(aged, "aged"), 1.2, Figure(aged, "fresh")),
    ]


def _on_board(clients: int, msg_size: int, **settings: int) -> Epochs:
    given = (("post_out", 2), ("post_in", 2), *settings.items())
    return Epochs("board", 2, scale=clients / 2**20, msg_size=msg_size, settings=given)


def _tenfold(name: str, case: Epochs) -> Target:
    tenth = replace(case, scale=case.scale / 10)
    return Target(f"{name}: cpu / a tenth's", _cpu(case), 14, _cpu(tenth))


def _board() -> list[Target]:
    small = _on_board(256, 1024, post_keep=1024, follows=256)
    large = _on_board(10_000, 1024, post_keep=64, follows=128)
    filtered = _on_board(100_000, 256, post_keep=1, follows=1, filter_depth=64)

    def memory(name: str, case: Epochs) -> Target:
        cells = case.scale * dict(case.settings)["post_keep"] * case.msg_size / 256
        return Target(f"{name}: memory / cells", Figure(case, "peak_rss_bytes"), 1.6, cells)

    return [
        Target("board, 256 × 1024: cpu", _cpu(small), 0.35),
        Target("board, 10000 × 64: cpu", _cpu(large), 2.0),
        Target("board, 100000 filters: cpu", _cpu(filtered), 1.0),
        _tenfold("board, 10000 × 64", large),
        memory("board, 256 × 1024", small),
        memory("board, 10000 × 64", large),
    ]


def _tally() -> list[Target]:
    case = Epochs("tally", 2, msg_size=64)
    return [Target("tally: cpu", _cpu(case), 1.5), _tenfold("tally", case)]


def _scatter(base: Epochs, *, cpu: float, epoch: float, rounds: int, sent: float) -> list[Target]:
    case = replace(base, engine="scatter")
    return [
        Target("scatter, cpu, M=4", _cpu(case), cpu),
        Target("scatter, epoch, M=2", _epoch(replace(case, servers=2)), epoch),
        Target("scatter, rounds", Figure(case, "rounds"), rounds, Count()),
        Target("scatter, bytes / (N·B/M)", Figure(case, "bytes_max"), sent, 1 / 4),
        Target("scatter, memory / (N·B)", Figure(case, "peak_rss_bytes"), 3.5, 1),
    ]


def _scaling(base: Epochs) -> list[Target]:
    pair, alone = replace(base, servers=2), replace(base, servers=1)
    waksman = replace(base, engine="waksman")
    targets = [
        Target("epoch, M=2", _epoch(pair), 1.0),
        Target("epoch, M=1, T=2 / T=1", _epoch(replace(alone, threads=2)), 0.65, _epoch(alone)),
        Target("cpu, M=72 / M=4", _cpu(replace(base, servers=72)), 2.5, _cpu(base)),
        Target("cpu, 5N / (N/2)", _cpu(replace(base, scale=5)), 14, _cpu(replace(base, scale=0.5))),
        Target("cpu, N+1 / N", _cpu(replace(base, extra_clients=1)), 1.25, _cpu(base)),
        Target("waksman precomputation, M=4", Figure(waksman, "precompute"), 5),
        Target(
            "epoch, M=2, waksman / direct", _epoch(replace(waksman, servers=2)), 0.9, _epoch(pair)
        ),
    ]
    if _core.simd() == "avx512":
        avx2 = _cpu(replace(base, simd="avx2"))
        targets.insert(0, Target("cpu, M=4, avx2 / avx512", avx2, 1.4, _cpu(base)))
    return targets
