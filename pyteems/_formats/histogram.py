"""A histogram in one cell of a table: `0.25:10 0.5:3` gives each bucket's upper edge and count."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping

from pyteems._errors import InputError


def format_histogram(counts: Mapping[float, int]) -> str:
    return " ".join(f"{edge:.6g}:{count}" for edge, count in sorted(counts.items()) if count)


def parse_histogram(text: str) -> Counter[float]:
    counts: Counter[float] = Counter()
    for bucket in text.split():
        edge, _, count = bucket.partition(":")
        try:
            if not 0 <= float(edge) < math.inf or not 0 <= int(count) < 2**63:
                raise ValueError
        except ValueError:
            raise InputError(f"a histogram has {bucket[:40]!r} in place of EDGE:COUNT") from None
        counts[float(edge)] += int(count)
    return counts


def quantile(counts: Mapping[float, int], share: float) -> float | None:
    """The lowest edge that this share of the counts lies at or below."""
    edges, wanted = sorted(counts), share * sum(counts.values())
    totals = itertools.accumulate(counts[edge] for edge in edges)
    return next((edge for edge, total in zip(edges, totals, strict=True) if total >= wanted), None)
