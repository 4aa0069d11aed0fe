"""Says what some machines offer, what to switch on, and how large an experiment fits."""

from bisect import bisect_left
from dataclasses import asdict
from typing import Any

from pyteems import _engines
from pyteems._errors import InputError
from pyteems._fleet.machine import Machine
from pyteems._fleet.spec import RunSpec
from pyteems._study.fit import Capacity
from pyteems._study.reproduction import Reproduction

_MOST_CLIENTS_LOG2 = 26
_SERVERS = 4


def probe(machines: dict[str, Machine], backend: str) -> dict[str, Any]:
    """What `teems probe --json` prints."""
    capacity = Capacity.of(machines.values())
    return {
        "hosts": {
            name: {**asdict(machine), "advice": sgx_advice(machine)}
            for name, machine in machines.items()
        },
        "backend": backend,
        "servers": _SERVERS,
        "most_clients": {
            engine.name: _most_clients(capacity, engine.pinned, backend)
            for engine in _engines.engines()
            if engine.oblivious
        },
        "repro": _largest_reproduction(capacity, backend),
    }


def sgx_advice(machine: Machine) -> list[str]:
    """What stands between this machine and the sgx backend."""
    if not machine.sgx_in_cpu:
        return [
            "The processor shows no SGX. If its model has it, switch on SGX, FLC and TME in the "
            "BIOS; a virtual machine also needs its host to pass SGX through. The native and "
            "sgx-sim backends run without it, and protect nothing from the machine's owner."
        ]
    if not machine.sgx1 or not machine.epc_bytes:
        return ["Switch on SGX and TME in the BIOS, and give the EPC (PRMRR) its largest size."]
    advice = []
    if not machine.flc:
        advice.append("Switch on Flexible Launch Control (FLC) in the BIOS; Linux requires it.")
    for path, state in machine.devices.items():
        if state == "missing":
            advice.append(
                f"{path} needs Linux 5.11 or later; pass it to a container with --device."
            )
        elif state != "usable":
            advice.append(f"Join the group that owns {path}, and log in again.")
    return advice


def _most_clients(capacity: Capacity, engine: str, backend: str) -> int:
    """The largest power of two that fits on both channels at once, or 0."""

    def too_large(log2: int) -> bool:
        spec = RunSpec.from_flat(clients=2**log2, servers=_SERVERS, engine=engine, backend=backend)
        return capacity.memory_shortage(spec) is not None

    return (1 << bisect_left(range(_MOST_CLIENTS_LOG2 + 1), True, key=too_large)) // 2


def _largest_reproduction(capacity: Capacity, backend: str) -> dict[str, Any] | None:
    reproduction = Reproduction(backend=backend, shrink_to_mem=True)
    try:
        points = reproduction.definition(capacity).points
    except InputError:
        return None
    figure7 = set(reproduction.figure(7))
    figure8 = [spec.params for spec in points if spec not in figure7]
    return {
        "figure7_most_clients": max(spec.params.clients for spec in points if spec in figure7),
        "figure8_clients": figure8[0].clients,
        "figure8_most_servers": max(params.servers for params in figure8),
        "needs_overload_cores": any(map(capacity.shares_cores, points)),
        "needs_shrink_to_mem": set(points) != {*figure7, *reproduction.figure(8)},
    }
