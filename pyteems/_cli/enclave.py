"""`teems enclave`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from pyteems._errors import InputError
from pyteems._machine import format_bytes
from pyteems._sgx.image import read_image, signed_image
from pyteems._sgx.ladder import built_classes, built_lvi, smallest_class
from pyteems._sgx.runtime import check_built, runtime_path


@click.group()
def command() -> None:
    """Describe the signed enclaves of this build."""


@command.command()
@click.option("--backend", type=click.Choice(["sgx", "sgx-sim"]), default="sgx", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print one object.")
def info(backend: str, as_json: bool) -> None:
    """List each size class with its measurement. Needs no SGX hardware."""
    check_built(backend)
    images = {size: read_image(backend, size) for size in built_classes(backend)}
    if as_json:
        classes = [
            {**asdict(size), "enclave_bytes": size.enclave_bytes, **asdict(image)}
            for size, image in images.items()
        ]
        click.echo(json.dumps({"backend": backend, "lvi": built_lvi(), "classes": classes}))
        return
    first = next(iter(images.values()))
    click.echo(f"Backend       {backend}, debugging {'ON' if first.debuggable else 'off'}")
    click.echo(f"LVI fences    {built_lvi()}")
    click.echo(f"Trusted code  {format_bytes(first.code_bytes)} of machine code, with libraries")
    click.echo(f"MRSIGNER      {first.signer}\n")
    click.echo(f"{'Heap':>10} {'Threads':>7} {'In all':>10}  MRENCLAVE")
    for size, image in images.items():
        heap, total = format_bytes(size.heap_mib << 20), format_bytes(size.enclave_bytes)
        click.echo(f"{heap:>10} {size.threads:>7} {total:>10}  {image.measurement}")


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--backend", type=click.Choice(["sgx", "sgx-sim"]), default="sgx", show_default=True)
@click.option("--memory-bytes", type=click.IntRange(1), required=True, help="From the plan.")
@click.option("--threads", type=click.IntRange(1), default=1, show_default=True)
def export(file: Path, backend: str, memory_bytes: int, threads: int) -> None:
    """For libteems: write the smallest signed enclave that fits, and print its runtime's path."""
    check_built(backend)
    image = signed_image(backend, smallest_class(backend, memory_bytes, threads))
    try:
        with file.open("xb") as new:
            new.write(image)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    click.echo(runtime_path(backend))
