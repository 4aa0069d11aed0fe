"""How a check ends. It passes by returning what it saw, and otherwise raises one of these."""

from collections.abc import Iterable
from dataclasses import dataclass

_MOST_SHOWN = 12


class CheckFailedError(Exception):
    """A leak, or a check that broke and so shows nothing."""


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
    distinct = sorted({str(leak) for leak in leaks})
    if distinct:
        heading = f"{len(distinct)} {'leak' if len(distinct) == 1 else 'leaks'}"
        raise CheckFailedError("\n".join([heading, *distinct[:_MOST_SHOWN]]))


def demand(holds: object, otherwise: str) -> None:
    """Fails the check unless it holds."""
    if not holds:
        raise CheckFailedError(otherwise)


def demand_caught(planted: str, kind: str, leaks: Iterable[Leak]) -> None:
    """Fails a control unless a leak of this kind was traced to the source of the planted leaks."""
    caught = any(
        leak.kind == kind and any("audit/leaks" in line for line in leak.lines) for leak in leaks
    )
    demand(caught, f"the planted leak '{planted}' was not caught")
