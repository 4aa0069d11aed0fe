"""`teems fleet verify`."""

import json
from dataclasses import asdict

import click

from pyteems._formats.manifest import Manifest


@click.command()
@click.argument("manifest", type=click.Path())
@click.option(
    "--measurement",
    "measurements",
    multiple=True,
    metavar="HEX",
    help="An MRENCLAVE to expect, in place of this build's. May be repeated.",
)
@click.option(
    "--accept-tcb",
    multiple=True,
    metavar="STATUS",
    help="A platform status to accept beside UpToDate. May be repeated.",
)
@click.option("--insecure-no-attestation", "insecure", is_flag=True, help="Check only the format.")
@click.option("--json", "as_json", is_flag=True, help="Print one object.")
def command(
    manifest: str,
    measurements: tuple[str, ...],
    accept_tcb: tuple[str, ...],
    insecure: bool,
    as_json: bool,
) -> None:
    """Check, offline, that every server in MANIFEST is a genuine enclave."""
    from pyteems._attest import verify_manifest

    fleet = Manifest.load(manifest)
    attested = verify_manifest(fleet, insecure, measurements, accept_tcb=accept_tcb)
    name = fleet.digest.hex()
    if as_json:
        servers = [asdict(server) for server in attested]
        click.echo(json.dumps({"fleet": name, "attested": not insecure, "servers": servers}))
        return
    for number, server in enumerate(attested):
        status = " ".join([server.tcb_status, *server.advisories])
        click.echo(f"server {number}: {server.measurement} {status}")
    if insecure:
        click.echo(f"Fleet {name} is NOT ATTESTED: its operator may see who talks to whom.")
    else:
        click.echo(f"Fleet {name} is attested.")
