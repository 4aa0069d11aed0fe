"""How a check ends. It passes by returning what it saw, and otherwise raises one of these."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

_MOST_SHOWN = 12


class CheckFailedError(Exception):
    """A leak, or a check that broke and so shows nothing."""


class LeakError(CheckFailedError):
    """The check worked, and saw a secret."""


class CannotRunError(Exception):
    """This machine lacks something that the check needs, and that could be installed."""


class NotApplicableError(CannotRunError):
    """The code to check cannot run here at all: the CPU lacks it, or there is no SGX SDK."""


@dataclass(frozen=True, order=True)
class Leak:
    """A use of a secret, with the source lines that led to it, innermost first."""

    kind: str
    lines: tuple[str, ...]

    def __str__(self) -> str:
        return f"secret {self.kind} at {', from '.join(self.lines[:4]) or 'an unknown place'}"


def refuse_leaks(leaks: Iterable[Leak]) -> None:
    """Raises if there are any."""
    # The driver's own uses of a leaked value come last: they only follow from the others.
    ordered = sorted(leaks, key=lambda leak: (not leak.lines or "audit/" in leak.lines[0], leak))
    distinct = list(dict.fromkeys(map(str, ordered)))
    if distinct:
        heading = f"{len(distinct)} {'leak' if len(distinct) == 1 else 'leaks'}"
        raise LeakError("\n".join([heading, *distinct[:_MOST_SHOWN]]))


def demand(holds: object, otherwise: str) -> None:
    """Fails the check unless it holds."""
    if not holds:
        raise CheckFailedError(otherwise)


def demand_no_leak(holds: object, otherwise: str) -> None:
    """As `demand`, where the failure shows a secret."""
    if not holds:
        raise LeakError(otherwise)


def demand_leak(planted: str, check: Callable[[], object]) -> str:
    """Fails a control unless the check finds a leak; to break is not enough. Returns the first."""
    try:
        check()
    except LeakError as error:
        return str(error).splitlines()[:2][-1]
    raise CheckFailedError(f"the planted leak '{planted}' was not caught")


def demand_caught(planted: str, kind: str, leaks: Iterable[Leak]) -> None:
    """Fails a control unless a leak of this kind was traced to the source of the planted leaks."""
    caught = any(
        leak.kind == kind and any("audit/leaks" in line for line in leak.lines) for leak in leaks
    )
    demand(caught, f"the planted leak '{planted}' was not caught")
