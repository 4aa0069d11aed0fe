"""Gets each server's evidence for the manifest, however long Intel's quoting library takes.

That library sleeps for a minute while its PCCS is down. So it runs on a thread, and its server goes
on answering: otherwise the supervisor would take it for stalled, and its error would never show.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

from pyteems import _core
from pyteems._backend import evidence_for
from pyteems._errors import InputError, TeemsError
from pyteems._fleet.fleet import Fleet
from pyteems._fleet.role import Controller, log
from pyteems._sgx.quoting import CHECK_PCCS

_NOTICE_SECONDS = 5.0
_PATIENCE_SECONDS = 300.0


async def send_evidence(controller: Controller, enclave: _core.Enclave, backend: str) -> None:
    """A server's half: any number of empty messages, then one with the data or the problem."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    quoting = asyncio.create_task(asyncio.to_thread(evidence_for, enclave, backend))
    try:
        while not (await asyncio.wait([quoting], timeout=_NOTICE_SECONDS))[0]:
            if time.monotonic() > deadline:
                raise TeemsError(f"none came in {_PATIENCE_SECONDS:g} s. {CHECK_PCCS}")
            controller.tell("evidence")
        controller.tell("evidence", data=quoting.result()[1].data.hex())
    except TeemsError as error:
        log(f"no quote: {error}")
        controller.tell("evidence", problem=str(error))


def gather_evidence(fleet: Fleet, names: Sequence[str], say: Callable[[str], None]) -> list[bytes]:
    """The controller's half. A problem is the operator's to mend, so it is not tried again."""
    gathered: list[bytes] = []
    warned = False
    while (server := len(gathered)) < len(names):
        (answer,) = fleet.gather([names[server]], "evidence")
        if "problem" in answer:
            raise InputError(f"server {server} got no quote: {answer['problem']}")
        if "data" in answer:
            gathered.append(bytes.fromhex(answer["data"]))
        elif not warned:
            say(
                f"Server {server} is waiting for its quote, which can take minutes if its PCCS is"
                f" down. {CHECK_PCCS}."
            )
            warned = True
    return gathered
