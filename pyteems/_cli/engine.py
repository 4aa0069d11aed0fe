"""`teems engine`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from pyteems import _engines
from pyteems._engines.starter import write_template


@click.group()
def command() -> None:
    """List the engines, or start one of your own."""


@command.command()
@click.argument("name", type=click.Path(path_type=Path))
def new(name: Path) -> None:
    """Write NAME.cpp: a short, working engine to change."""
    path = write_template(name)
    click.echo(f"Wrote {path}. Run it with --engine, as its first lines show.")


@command.command("list")
@click.argument("files", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def list_(files: tuple[str, ...], as_json: bool) -> None:
    """List the engines of this build, and compile and add any FILES."""
    own = [_engines.find(_engines.pin(file)) for file in files]
    listed = dict.fromkeys([*_engines.engines(), *own])
    if as_json:
        click.echo(json.dumps([asdict(engine) for engine in listed]))
        return
    width = max(len(engine.name) for engine in listed)
    for engine in listed:
        privacy = "oblivious" if engine.oblivious else "INSECURE"
        summary = "".join(filter(str.isprintable, engine.summary))
        click.echo(f"{engine.name:<{width}}  {privacy:<9}  {summary}")
