"""`teems fleet renew`."""

from pathlib import Path

import click


@click.command()
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option("--pccs", metavar="URL", help="A caching service to ask in place of Intel's.")
@click.option(
    "--pccs-cert",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Trust this TLS certificate, such as the PCCS's self-signed one.",
)
@click.option("--insecure-pccs-tls", is_flag=True, help="Accept any TLS certificate of the PCCS.")
def command(
    manifest: Path, pccs: str | None, pccs_cert: Path | None, insecure_pccs_tls: bool
) -> None:
    """Put Intel's current collateral into MANIFEST.

    Clients verify quotes against it, and it lasts at most 30 days. The servers keep running.
    """
    from pyteems._attest.renew import renew_file

    renewed = renew_file(manifest, pccs, pccs_certificate=pccs_cert, insecure_tls=insecure_pccs_tls)
    click.echo(f"Renewed {len(renewed.servers)} servers. Verify the manifest, then publish it.")
