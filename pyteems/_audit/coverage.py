"""Taint shows nothing of code that did not run, so all trusted code must run or be excused.

The unit is Clang's region, which is finer than a line: in `if (a && b) f();`, both `b` and `f()`
count for themselves. The counts come from the sanitizer's own runs.
"""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pyteems import _core, _engines
from pyteems._audit import engines
from pyteems._audit.driver import (
    SOURCES,
    need_paths,
    place_of,
    run,
    tool,
    trusted_sources,
    without_comments,
)
from pyteems._audit.sanitizer import Sanitizer
from pyteems._audit.verdicts import CheckFailedError, demand

EXCUSES = SOURCES / "audit/unexecuted.toml"
_PLANTED = SOURCES / "audit/leaks_unreached.cpp"
_CODE_REGION = 0
_OWN_EXCUSE = re.compile(rb"// unexecuted: *\w")
_MOST_SHOWN = 40
_LONGEST_SHOWN = 200

Point = tuple[int, int]  # A line and a column.
Counts = Sequence[Mapping[str, Any]]  # Functions, as llvm-cov exports them.


class Region(NamedTuple):
    file: Path
    line: int
    code: str  # Without comments, on one line. An excuse names it so, wherever it stands.

    def __str__(self) -> str:
        return f"{place_of(self.file)}:{self.line}: {self.code[:_LONGEST_SHOWN]}"


class Measure(NamedTuple):
    executed: int  # How many regions.
    unexecuted: list[Region]  # The outermost ones.
    unmeasured: list[Path]  # Sources without any region.


def check(sanitizer: Sanitizer) -> str:
    """Judges the runs of this CPU, and also those that one without AVX-512 would have made."""
    need_paths("avx2")  # Portable code alone leaves out all that moves rows in panels.
    _llvm("cov")
    own = [engines.source_of(each) for each in engines.oblivious() if _engines.sha256_of(each)]
    controls = [engines.source_of(each) for each in engines.insecure()]
    files = [file for file in [*trusted_sources("*.[ch]pp"), *own] if file not in controls]
    paths = _core.available_simd()
    counts: list[Mapping[str, Any]] = []
    for simd in reversed(paths):
        counts += counts_of(sanitizer.program(), sanitizer.workload(simd).profile)
        if simd != "portable":
            found = measure(counts, files, lacking=paths[: paths.index(simd)])
            excused = judge(found, f"up to {simd}, ")
    return (
        f"the tainted runs executed {found.executed} regions of trusted code, and "
        f"{place_of(EXCUSES)} gives reasons for the other {excused}"
    )


def check_engine(sanitizer: Sanitizer, engine: str) -> str:
    """Judges one engine's file."""
    _llvm("cov")
    file, runs = engines.source_of(engine), map(sanitizer.workload, _core.available_simd())
    counts = [each for done in runs for each in counts_of(sanitizer.program(), done.profile)]
    found = measure(counts, [file])
    return (
        f"the tainted runs executed {found.executed} regions of {place_of(file)}, and the other "
        f"{judge(found)} are excused"
    )


def control(sanitizer: Sanitizer) -> str:
    """A secret branch behind a public condition that never holds, which taint cannot see."""
    _llvm("cov")
    done = sanitizer.watch("portable", ["leak", "unreached"])
    found = measure(counts_of(sanitizer.program(), done.profile), [_PLANTED])
    demand(found.executed and not done.leaks, "the planted leak 'unreached' did not run as planned")
    try:
        judge(found)
    except CheckFailedError:
        return "caught the planted leak unreached, which the sanitizer passed"
    raise CheckFailedError("the planted leak 'unreached' was not caught")


def judge(found: Measure, context: str = "") -> int:
    """Fails unless all that was not executed is excused. Returns how many regions that is."""
    demand(found.executed, "the tainted runs left no counts")
    listed = {SOURCES / name for name, reason in excuses()["unmeasured"].items() if reason}
    unseen = [place_of(file) for file in found.unmeasured if file not in listed]
    demand(not unseen, f"the counts say nothing of {', '.join(unseen)}")
    if missed := [region for region in found.unexecuted if not _is_excused(region)]:
        heading = f"{context}no tainted run executed {len(missed)} of the trusted code's regions"
        lines = [heading, *map(str, missed[:_MOST_SHOWN])]
        if not missed[0].file.is_relative_to(SOURCES):
            lines.append("if one cannot leak, end its first line with `// unexecuted: <reason>`")
        raise CheckFailedError("\n".join(lines))
    return len(found.unexecuted)


@cache
def excuses() -> dict[str, Any]:
    """The list, as it is written."""
    return tomllib.loads(EXCUSES.read_text(encoding="utf-8"))


def one_line(code: str) -> str:
    """C++ in a form that comments and line breaks do not change."""
    return re.sub(r"([(\[]) ", r"\1", " ".join(without_comments(code).split()))


def counts_of(program: Path, profile: Path) -> Counts:
    """What one run executed."""
    merged = profile.with_suffix(".profdata")
    run([_llvm("profdata"), "merge", profile, "-o", merged])
    report = run([_llvm("cov"), "export", program, f"-instr-profile={merged}", "-skip-expansions"])
    return list(json.loads(report.stdout)["data"][0]["functions"])


def measure(counts: Counts, files: Iterable[Path], lacking: Sequence[str] = ()) -> Measure:
    """Leaves out the kernels of the `lacking` instruction sets.

    A region of a template counts as executed if it was in any instance.
    """
    # By where they start, since what `if constexpr` discards ends after its first word.
    ends: dict[str, dict[Point, Point]] = defaultdict(dict)
    executed: dict[str, set[Point]] = defaultdict(set)
    for function in counts:
        # A function that is private to a source has that file's name before its own.
        if any(f"_{simd}.cpp" in function["name"] for simd in lacking):
            continue
        for line, column, *end, count, file, _, kind in function["regions"]:
            if kind == _CODE_REGION:
                name, start = function["filenames"][file], (line, column)
                ends[name][start] = max(ends[name].get(start, start), tuple(end))
                if count:
                    executed[name].add(start)
    total, unexecuted, unmeasured = 0, [], []
    for file in files:
        regions, done = ends[str(file)], executed[str(file)]
        total += len(done)
        unexecuted += _outermost(file, {at: end for at, end in regions.items() if at not in done})
        if file.suffix == ".cpp" and not regions and not file.stem.endswith(("_avx2", "_avx512")):
            unmeasured.append(file)
    return Measure(total, unexecuted, unmeasured)


def _is_excused(region: Region) -> bool:
    is_users = not region.file.is_relative_to(SOURCES)  # Who cannot add to our list.
    if is_users and _OWN_EXCUSE.search(region.file.read_bytes().split(b"\n")[region.line - 1]):
        return True
    return any(
        region.code in map(one_line, excuse.get("code", ()))
        or ("pattern" in excuse and re.fullmatch(excuse["pattern"], region.code))
        for excuse in excuses()["excuse"]
        if excuse["reason"]
    )


def _outermost(file: Path, ends: dict[Point, Point]) -> list[Region]:
    lines = file.read_bytes().split(b"\n")
    regions, reached = [], (0, 0)
    for start, end in sorted(ends.items()):
        if end > reached:
            reached = end
            text = lines[start[0] - 1 : end[0]]
            text[-1] = text[-1][: end[1] - 1]
            text[0] = text[0][start[1] - 1 :]
            code = one_line(b"\n".join(text).decode(errors="replace"))
            regions.append(Region(file, start[0], code))
    return regions


def _llvm(name: str) -> str:
    return tool(f"llvm-{name}", "llvm")
