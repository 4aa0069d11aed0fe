"""Whether an experiment fits the machines at hand."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyteems._errors import InputError
from pyteems._fleet.machine import Machine
from pyteems._fleet.spec import RunSpec, needs
from pyteems._machine import format_bytes


def cores_needed(spec: RunSpec) -> int:
    """Unlike `needs`, this also answers for an experiment that no enclave can hold."""
    return spec.params.servers * spec.params.threads


@dataclass(frozen=True)
class Capacity:
    """Summed over the hosts."""

    cores: float
    ram_bytes: int
    epc_bytes: int

    @classmethod
    def of(cls, machines: Iterable[Machine]) -> "Capacity":
        hosts = list(machines)
        return cls(
            sum(host.usable_cores for host in hosts),
            sum(host.ram_bytes for host in hosts),
            sum(host.epc_bytes for host in hosts),
        )

    def shares_cores(self, spec: RunSpec) -> bool:
        return cores_needed(spec) > self.cores

    def memory_shortage(self, spec: RunSpec) -> str | None:
        """Such as `needs 3.0 GiB of RAM, and 2.0 GiB is available`."""
        try:
            needed = needs(spec)
        except InputError as error:
            return f"is too large for any enclave ({error})"
        limits = [("RAM", needed.ram_bytes, self.ram_bytes)]
        if spec.backend == "sgx":
            limits.append(("EPC", needed.enclave_bytes, self.epc_bytes))
        for what, wanted, there in limits:
            if wanted > there:
                return (
                    f"needs {format_bytes(wanted)} of {what}, "
                    f"and {format_bytes(there)} is available"
                )
        return None
