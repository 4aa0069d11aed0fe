"""Secret taint on the shipped machine code, under valgrind."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from pyteems import _core
from pyteems._audit import workloads
from pyteems._audit.driver import SOURCES, Word, need_paths, own_lines, run, shipped_driver, tool
from pyteems._audit.verdicts import Leak, demand_caught, refuse_leaks

_OPTIONS = (
    *("--tool=memcheck", "--command-line-only=yes", "--quiet", "--xml=yes", "--leak-check=no"),
    *("--error-limit=no", "--num-callers=24", "--vgdb=no", "--fair-sched=try"),
)
_KINDS = {"UninitCondition": "branch", "UninitValue": "address", "ClientCheck": "output"}
_PLANTED = ("branch", "address", "output")

# OpenSSL branches on two verdicts before its caller can declassify them: whether a tag matched,
# and whether a point had small order. These are the calls that return them.
_VERDICT_CALLS = ("return finish_(", "EVP_PKEY_derive(")


def check(simd: str, provider: str, jobs: Sequence[Word]) -> str:
    """Runs the jobs on one pair of kernels and ciphers."""
    need_paths(simd, provider)
    output, leaks = watch(simd, provider, jobs)
    refuse_leaks(leaks)
    return workloads.demand_taint_arrived(output)


def check_engine(engine: str) -> None:
    """Judges one small fleet."""
    refuse_leaks(watch("portable", _core.crypto(), workloads.brief(engine))[1])


def control() -> str:
    """The same watch must catch each kind of leak."""
    jobs = [word for leak in _PLANTED for word in ("leak", leak)]
    _, leaks = watch("portable", _core.crypto(), jobs)
    for leak in _PLANTED:
        demand_caught(leak, leak, leaks)
    return "caught a secret branch, a secret address and a secret output"


def watch(simd: str, provider: str, jobs: Sequence[Word]) -> tuple[bytes, list[Leak]]:
    """The driver's output, and all that valgrind reported."""
    output, errors = errors_in(simd, provider, jobs)
    return output, [leak_of(error) for error in errors]


def errors_in(
    simd: str, provider: str, jobs: Sequence[Word]
) -> tuple[bytes, list[ElementTree.Element]]:
    """The same, as valgrind wrote it."""
    command = [shipped_driver(), simd, provider, *jobs]
    with tempfile.TemporaryDirectory(prefix="teems-audit-") as folder:
        report = Path(folder, "report.xml")
        done = run([tool("valgrind", "valgrind"), *_OPTIONS, f"--xml-file={report}", *command])
        errors = ElementTree.parse(report).findall("error")
    return done.stdout, [error for error in errors if not _is_openssl_verdict(error)]


def _frames(error: ElementTree.Element) -> list[ElementTree.Element]:
    return error.findall("stack[1]/frame")


def _place(frame: ElementTree.Element) -> str:
    return f"{frame.findtext('dir')}/{frame.findtext('file')}:{frame.findtext('line')}"


def leak_of(error: ElementTree.Element) -> Leak:
    kind = error.findtext("kind", "")
    lines = own_lines(_place(frame) for frame in _frames(error))
    return Leak(_KINDS.get(kind, f"or stray access ({kind})"), lines)


def _is_openssl_verdict(error: ElementTree.Element) -> bool:
    leak = leak_of(error)
    if leak.kind != "branch" or not leak.lines or not leak.lines[0].startswith("core/"):
        return False
    file, number = leak.lines[0].removeprefix("core/").split(":")
    line = (SOURCES / file).read_text().splitlines()[int(number) - 1]
    in_library = "libcrypto" in _frames(error)[0].findtext("obj", "")
    return in_library and any(call in line for call in _VERDICT_CALLS)
