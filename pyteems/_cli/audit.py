"""`teems audit`."""

import json
from collections import Counter

import click

from pyteems._audit.checks import run_audit


@click.command("audit")
@click.option(
    "--engine",
    metavar="ENGINE",
    help="Check only this engine, for delivery and for leaks: a name or a C++ file.",
)
@click.option("--only", multiple=True, metavar="NAME", help="Run the checks that start with NAME.")
@click.option(
    "--strict",
    is_flag=True,
    help="Fail if a check is skipped for any reason but the CPU or an absent SGX SDK.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each name and status as JSON.")
def command(engine: str | None, only: tuple[str, ...], strict: bool, as_json: bool) -> None:
    """Check that this build's machine code and traffic leak nothing.

    Needs valgrind, Clang and LLVM, and takes a few minutes. A check that cannot run here is
    skipped, and says why. The exit status is 1 if any check fails.
    """
    results, avoidable = [], []
    for outcome in run_audit(only, engine):
        summary = outcome.detail.replace("\n", "\n" + " " * 11)
        click.echo(f"{outcome.status:8} {outcome.name}: {summary}", err=as_json)
        results.append({"name": outcome.name, "status": outcome.status})
        if outcome.avoidable:
            avoidable.append(outcome.name)
    counts = Counter(result["status"] for result in results)
    totals = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
    click.echo(f"{totals} (native backend)", err=as_json)
    if as_json:
        click.echo(json.dumps(results, indent=2))
    if strict and avoidable:
        raise click.ClickException(f"--strict does not allow skipping {', '.join(avoidable)}")
    if counts["failed"]:
        raise SystemExit(1)
