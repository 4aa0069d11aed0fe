"""Describes the hosts that a launcher reaches."""

from dataclasses import asdict
from typing import Any

from pyteems._fleet.fleet import launch
from pyteems._fleet.launcher import Launcher
from pyteems._fleet.machine import this_machine
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller


def survey(launcher: Launcher) -> dict[str, dict[str, Any]]:
    """Each host's `this_machine()` by name, within the cores and memory that it is allowed."""
    with launch(launcher) as fleet:
        hosts = [site.host for site in fleet.survey("native")]
        names = [f"probe-{number}" for number in range(len(hosts))]
        for number, name in enumerate(names):
            fleet.spawn(name, number, f"{__name__}:describe")
        machines = [answer["machine"] for answer in fleet.gather(names, "described")]
    for host, machine in zip(hosts, machines, strict=True):
        for key, most in (("cores", host.cores), ("ram_bytes", host.memory_bytes)):
            machine[key] = min(machine[key], most or machine[key])
    return {host.name: machine for host, machine in zip(hosts, machines, strict=True)}


async def describe(controller: Controller, settings: Message) -> None:
    controller.tell("described", machine=asdict(this_machine()))
    await controller.order()  # An exit would count as a failure.
