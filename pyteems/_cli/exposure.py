"""`teems exposure`."""

import json
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import click

from pyteems._cli._options import setting_option
from pyteems._formats.text import plain_name
from pyteems._traces.exposure import Exposure, measure
from pyteems._traces.presence import HABITS, Habits
from pyteems._traces.trace import load_trace


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--presence",
    default=",".join(HABITS),
    show_default=True,
    metavar="LIST",
    help="How users connect: only to send, in sessions, on a fixed schedule, or always.",
)
@setting_option("epoch_ms", Habits.epoch_ms, "The length of an epoch.")
@setting_option(
    "window_epochs", Habits.window_epochs, "Epochs that the observer takes together as one round."
)
@setting_option(
    "session_epochs", Habits.session_epochs, "Epochs that a user stays online from each message."
)
@setting_option(
    "schedule_epochs",
    Habits.schedule_epochs,
    "A scheduled user is online for one epoch in so many.",
)
@setting_option("seed", Habits.seed, "Fixes the schedules, and the targets in a large trace.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(file: Path, presence: str, as_json: bool, **settings: int) -> None:
    """Measure how often presence alone names a user's true contact.

    FILE is a trace, as for teems replay. The observer sees only who is online when, and runs the
    intersection and statistical disclosure attacks on every sender.
    """
    habits, trace = Habits(**settings), load_trace(file)
    results = measure(trace, habits, [plain_name(name) for name in presence.split(",")])
    if as_json:
        about = {"trace": trace.name, "users": len(trace.users), **asdict(habits)}
        click.echo(json.dumps({**about, "results": [asdict(each) for each in results]}))
        return
    click.echo(f"How often a true contact is named, among {len(trace.users):,} users:")
    click.echo(_table(results))


def _table(results: list[Exposure]) -> str:
    lines = {
        f"{presence:9} {attack}": list(line)
        for (presence, attack), line in groupby(results, lambda each: (each.presence, each.attack))
    }
    first = next(iter(lines.values()))
    rows = {
        "after days": [f"{each.days:.4g}" for each in first],
        "targets": [f"{each.targets:,}" for each in first],
        "guessing": [f"{each.guessing:.1%}" for each in first],
        **{label: [f"{each.named:.1%}" for each in line] for label, line in lines.items()},
    }
    return "\n".join(
        f"{label:22}" + "".join(f" {cell:>6}" for cell in cells) for label, cells in rows.items()
    )
