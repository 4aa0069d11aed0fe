"""`teems probe`."""

import json
import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import click

from pyteems._backend import BACKENDS
from pyteems._cli._options import backend_option, placement_options
from pyteems._cli._study_options import runner_from
from pyteems._formats.text import printable
from pyteems._machine import format_bytes
from pyteems._study.probing import probe


@click.command()
@backend_option
@click.option("--json", "as_json", is_flag=True, help="Print one object.")
@placement_options
def command(backend: str, as_json: bool, **options: Any) -> None:
    """Report cores, memory, SIMD and SGX, and the largest experiments that fit."""
    report = probe(runner_from(options).machines, backend)
    click.echo(json.dumps(report) if as_json else "\n".join(map(printable, _lines(report))))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    for host, alike in groupby(report["hosts"], key=report["hosts"].get):
        yield from textwrap.wrap(", ".join(alike), 80, max_lines=2, placeholder=" …")
        facts = {
            "CPU": host["cpu"],
            "Physical cores": host["cores"],
            **({"CPU quota": f"{host['cpu_quota']:g} CPUs"} if host["cpu_quota"] else {}),
            "Available RAM": format_bytes(host["ram_bytes"]),
            "SIMD": host["simd"],
            "Crypto": host["crypto"],
            **{key.upper(): "yes" if host[key] else "no" for key in ("sgx1", "sgx2", "flc")},
            "EPC": format_bytes(host["epc_bytes"]),
            **host["devices"],
            **{
                f"Backend {name}": host["unusable_backends"].get(name, "ready") for name in BACKENDS
            },
        }
        yield from (f"  {fact:<20}{value}" for fact, value in facts.items())
        for advice in host["advice"]:
            yield from textwrap.wrap(advice, 80, initial_indent="  ", subsequent_indent="  ")
        yield ""
    yield f"What fits in memory on the {report['backend']} backend"
    for engine, clients in report["most_clients"].items():
        run = f"teems run --clients {clients} --servers {report['servers']} --engine {engine}"
        yield f"  {run}" if clients else f"  No run with the {engine} engine"
    if not (repro := report["repro"]):
        yield "  Not teems repro, even with SHRINK_TO_MEM=1"
        return
    settings = [
        name for name in ("OVERLOAD_CORES", "SHRINK_TO_MEM") if repro[f"needs_{name.lower()}"]
    ]
    yield f"  {''.join(f'{name}=1 ' for name in settings)}teems repro"
    yield f"    Figure 7 up to N = {repro['figure7_most_clients']}"
    clients, servers = repro["figure8_clients"], repro["figure8_most_servers"]
    yield f"    Figure 8 at N = {clients}, up to M = {servers}"
