"""A chatting and a silent client must look the same to the network."""

from collections.abc import Sequence

from pyteems._audit.client_traffic import BOARD, TOKENS, TOLERANCE_SECONDS, audit_traffic
from pyteems._audit.verdicts import demand


def check(transport: Sequence[str] = TOKENS) -> str:
    """Watches real client processes on a real service, with leaky ones beside them."""
    report = audit_traffic(transport)
    gap = f"{report.honest.median_gap_seconds * 1000:+.2f} ms"
    demand(report.letters, "the chatting client received nothing")
    demand(report.honest.same_sizes, "its frames tell a chatting client from a silent one")
    demand(report.honest.same_timing, f"a chatting client answers {gap} apart from a silent one")
    demand(not report.unpadded_control.same_sizes, "the planted leak 'unpadded' was not caught")
    demand(not report.slow_control.same_timing, "the planted leak 'slow' was not caught")
    return (
        f"{report.epochs} epochs had the same frames, and no steady gap over "
        f"{TOLERANCE_SECONDS * 1000:g} ms (median {gap}); caught the planted leaks unpadded, slow"
    )


def check_board() -> str:
    return check(BOARD)
