"""`taint` and `trace` on the signed enclave, which is compiled anew and has the SDK's libraries."""

from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from pyteems import _core
from pyteems._audit import engines, host_memory, memcheck, steps, workloads
from pyteems._audit.driver import Word, facts_in, need_paths
from pyteems._audit.machine_code import lines_at
from pyteems._audit.signed_enclave import (
    JUMP_BYTES,
    UNSTRIPPED,
    Patches,
    SignedEnclave,
    signed_enclave,
)
from pyteems._audit.verdicts import Leak, demand, refuse_leaks
from pyteems._formats.params import Params

_SMALL = Params(clients=6, servers=2, msg_size=80, backlog=2)
_RELAY = "insecure-relay"
_RELAYED = Params(clients=3, servers=1, msg_size=80, token_out=0, token_in=0, engine=_RELAY)
# The SDK uses the host's stack below its pointer, which valgrind takes for a stray access.
_BELOW_THE_STACK = ("sgx_ocalloc", "asm_oret")


def taint(*chosen: str) -> str:
    """Runs the engines, channels and sessions under valgrind, with the enclave's marks on."""
    output, leaks = _watch(workloads.brief(*chosen) + workloads.BRIEF_CHANNELS + workloads.SESSIONS)
    refuse_leaks(leaks)
    facts = facts_in(output)
    demand(sum(facts["tokened"]), "no message was tokened, so that code was not tried")
    return f"no secret branch, address or output in {len(facts['enclave_code'])} signed enclaves"


def taint_control() -> str:
    """The taint must get as far as an engine."""
    leaks = _watch(workloads.epochs(_RELAYED, count=1))[1]
    for kind in ("branch", "address"):
        demand(_caught(leaks, kind), f"no secret {kind} of {_RELAY} was caught")
    return f"caught a secret branch and a secret address in {_RELAY}"


def trace(*chosen: str) -> str:
    """Compares a busy with a silent epoch, and follows each access to the host's memory."""
    enclave = signed_enclave()
    counts = [_compare(enclave, _SMALL, 2)]
    counts += [_compare(enclave, engines.fitted(steps.FOR_ENGINES, each), 1) for each in chosen]
    shared, accesses = map(sum, zip(*counts, strict=True))
    return (
        f"{shared} instructions had the same addresses and divisions on other secrets, and all"
        f" {accesses} accesses to the host's memory were aligned words or guarded"
    )


def trace_control() -> str:
    """Must catch the relay, and the SDK's memmove, which has no guards, in place of memcpy."""
    enclave = signed_enclave()
    patches = enclave.diverted("memcpy", "memmove")
    (one, starts), (other, _) = _record(enclave, patches, _RELAYED, 1)
    leaks = steps.differences(one, other, UNSTRIPPED)[1]
    demand(_caught(leaks, "branch", "address"), f"no leak of {_RELAY} was caught")
    demand(host_memory.accesses(enclave, one, starts)[1], "an unguarded copy was not caught")
    return f"caught {_RELAY}, and a copy to or from the host without its guard"


def _compare(enclave: SignedEnclave, params: Params, epochs: int) -> tuple[int, int]:
    """The number of steps, and of accesses to the host's memory."""
    (one, starts), (other, _) = _record(enclave, {}, params, epochs)
    shared, leaks = steps.differences(one, other, UNSTRIPPED)
    refuse_leaks(leaks)
    demand(shared > 1000, f"only {shared} instructions were recorded")
    accesses, unguarded = host_memory.accesses(enclave, one, starts)
    demand(not unguarded, "\n".join(["the host's memory is used without a guard", *unguarded]))
    demand(accesses, "no access to the host's memory was seen")
    return shared, accesses


def _caught(leaks: Sequence[Leak], *kinds: str) -> bool:
    lines = (line for leak in leaks if leak.kind in kinds for line in leak.lines)
    return any(line.startswith("core/engines/insecure_relay.cpp") for line in lines)


def _watch(jobs: Sequence[Word]) -> tuple[bytes, list[Leak]]:
    enclave = signed_enclave()
    need_paths("avx2", "ipsec-mb")
    with enclave.job(enclave.without_verw()) as choice:
        output, errors = memcheck.errors_in("avx2", "ipsec-mb", [*choice, *jobs])
    starts = facts_in(output)["enclave_code"]
    found = (_leak(enclave, starts, error) for error in errors)
    return output, [leak for leak in found if leak]


def _leak(enclave: SignedEnclave, starts: list[int], error: ElementTree.Element) -> Leak | None:
    """valgrind knows nothing of the enclave's symbols, and so has only the address."""
    leak, address = memcheck.leak_of(error), int(error.findtext("stack/frame/ip", "0"), 16)
    for start in starts:
        if (at := address - start + enclave.span.start) in enclave.code:
            stray = error.findtext("kind") in ("InvalidRead", "InvalidWrite")
            if stray and enclave.code[at].function in _BELOW_THE_STACK:
                return None
            return Leak(leak.kind, lines_at(at, UNSTRIPPED))
    return leak


def _record(
    enclave: SignedEnclave, patches: Patches, params: Params, epochs: int
) -> list[tuple[steps.Trace, steps.Trace]]:
    """Of a busy and a silent epoch, the steps inside enclaves, and where each one's starts."""
    need_paths(_core.simd(), "ipsec-mb")
    first, second = (workloads.epochs(params, pattern, epochs) for pattern in ("uniform", "idle"))
    patches = {**enclave.without_stack_offsets(), **patches}
    patched = [at + i for at, code in patches.items() for i in range(len(code))]
    patched += [at + i for at in enclave.marks for i in range(JUMP_BYTES)]
    with enclave.job(patches) as choice:
        output, traces = steps.record(first, second, choice, (_core.simd(), "ipsec-mb"))
    facts, recorded = facts_in(output), []
    for trace in traces:
        addresses = trace[:, 0] + np.uint64(facts["driver_start"][0])
        starts = np.zeros_like(addresses)
        for code in set(facts["enclave_code"]):
            inside = (addresses >= code) & (addresses < code + len(enclave.span))
            starts[inside] = code - enclave.span.start
        trace[:, 0] = addresses - starts
        kept = (starts != 0) & ~np.isin(trace[:, 0], patched)
        recorded.append((trace[kept], starts[kept]))
    return recorded
