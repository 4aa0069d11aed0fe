"""`teems replay`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pyteems._cli._options import ENGINE_HELP, NUMBER, Command, backend_option
from pyteems._cli._progress import shown_progress
from pyteems._formats.text import printable
from pyteems._traces.replay import play
from pyteems._traces.spec import CHANNELS, DEFAULTS, ReplaySpec
from pyteems._traces.trace import load_trace

_REPORT = """\
{trace}: {N:,} users on the {channel} channel, with the {engine} engine and the {backend} backend
epochs     {epochs:,} of {epoch_ms:,} ms, of which {epochs_run:,} had something to send
sent       {sent:,}
delivered  {delivered:,} ({share:.2%})
dropped    {dropped:,}, {cause}
delay (s)  mean {latency_mean:,.3f}, median {latency_p50:,.3f}, 90% {latency_p90:,.3f}, \
99% {latency_p99:,.3f}, longest {latency_max:,.3f}, in simulated time"""


def _setting(name: str, text: str, kind: Any = NUMBER) -> Callable[[Command], Command]:
    flag = f"--{name.replace('_', '-')}"
    return click.option(flag, type=kind, default=DEFAULTS[name], show_default=True, help=text)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@_setting("epoch_ms", "The length of an epoch, in simulated time.")
@_setting("channel", "What carries the messages.", click.Choice(CHANNELS, case_sensitive=False))
@_setting("id_out", "ID messages that a user sends each epoch. More wait.")
@_setting("id_in", "ID messages that a user can receive each epoch. More are dropped.")
@_setting("token_out", "Token messages that a user sends each epoch. More wait.")
@_setting("token_in", "Token messages that a user can receive each epoch.")
@_setting("token_cycle", "Epochs over which a token slot is shared.")
@_setting("servers", "M, the enclaves, all in this process.")
@_setting("threads", "T, the worker threads in each.")
@_setting("msg_size", "B, the bytes in a message, with its header.")
@_setting("engine", ENGINE_HELP, str)
@backend_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(file: Path, as_json: bool, **settings: Any) -> None:
    """Play a list of sender, receiver and time through real enclaves.

    FILE is an edge list or CSV, plain or gzipped, with Unix or ISO times in any order. Tokens go to
    each receiver's first token-in × token-cycle senders.
    """
    trace = load_trace(file)
    spec = ReplaySpec.of(trace, **settings)
    with shown_progress() as progress:
        outcome = play(trace, spec, progress)
    summary = outcome.summary()
    if as_json:
        click.echo(json.dumps({**summary, "without_token": outcome.without_token()}))
        return
    cause = "crowded out at their receivers"
    if spec.channel == "token":
        cause = f"from pairs that got no token: {summary['pairs_without_token']:,}"
    summary.update(trace=printable(trace.name), share=summary["delivered"] / summary["sent"])
    click.echo(_REPORT.format(**summary, cause=cause))
