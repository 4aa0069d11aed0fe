"""`teems fleet renew`."""

from pathlib import Path

import click


@click.command()
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option("--pccs", metavar="URL", help="A caching service to ask in place of Intel's.")
def command(manifest: Path, pccs: str | None) -> None:
    """Put Intel's current collateral into MANIFEST.

    Clients verify quotes against it, and it lasts at most 30 days. The servers keep running.
    """
    from pyteems._attest.renew import renew_file

    renewed = renew_file(manifest, pccs)
    click.echo(f"Renewed {len(renewed.servers)} servers. Verify the manifest, then publish it.")
