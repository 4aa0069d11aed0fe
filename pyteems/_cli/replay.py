"""`teems replay`."""

import json
from pathlib import Path
from typing import Any

import click

from pyteems._cli._options import (
    ENGINE_HELP,
    backend_option,
    channel_options,
    given,
    setting_option,
)
from pyteems._cli._progress import shown_progress
from pyteems._formats.text import printable
from pyteems._traces.departures import NEVER
from pyteems._traces.replay import play
from pyteems._traces.spec import CHANNELS, DEFAULTS, ReplaySpec
from pyteems._traces.trace import load_trace

_REPORT = """\
{trace}: {N:,} users on the {channel} channel, with the {engine} engine and the {backend} backend
epochs     {epochs:,} of {epoch_ms:,} ms, of which {epochs_run:,} had something to send
sent       {sent:,}
delivered  {delivered:,} ({share:.2%})
dropped    {dropped:,}, {cause}"""
_DELAY = """\
delay (s)  mean {latency_mean:,.3f}, median {latency_p50:,.3f}, 90% {latency_p90:,.3f}, \
99% {latency_p99:,.3f}, longest {latency_max:,.3f}, in simulated time"""
_CAUSES = {
    "id": "crowded out at their receivers",
    "token": "from pairs that got no token: {pairs_without_token:,}",
    "board": "{left:,} overwritten, the rest from pairs with no follow: {pairs_without_token:,}",
    "tally": "whose receivers were not in their windows' releases",
}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@setting_option("epoch_ms", DEFAULTS["epoch_ms"], "The length of an epoch, in simulated time.")
@setting_option("channel", DEFAULTS["channel"], "What carries the messages.", CHANNELS)
@setting_option(
    "id_out", DEFAULTS["id_out"], "ID messages that a user sends each epoch. More wait."
)
@setting_option(
    "id_in", DEFAULTS["id_in"], "ID messages that a user can receive each epoch. More are dropped."
)
@setting_option(
    "token_out", DEFAULTS["token_out"], "Token messages that a user sends each epoch. More wait."
)
@setting_option(
    "token_in", DEFAULTS["token_in"], "Token messages that a user can receive each epoch."
)
@setting_option("token_cycle", DEFAULTS["token_cycle"], "Epochs over which a token slot is shared.")
@channel_options
@setting_option("servers", DEFAULTS["servers"], "M, the enclaves, all in this process.")
@setting_option("threads", DEFAULTS["threads"], "T, the worker threads in each.")
@setting_option("msg_size", DEFAULTS["msg_size"], "B, the bytes in a message, with its header.")
@setting_option("engine", DEFAULTS["engine"], ENGINE_HELP, str)
@backend_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(file: Path, as_json: bool, **settings: Any) -> None:
    """Play a list of sender, receiver and time through real enclaves.

    FILE is an edge list or CSV, plain or gzipped, with Unix or ISO times in any order. Tokens go to
    each receiver's first token-in × token-cycle senders, and on the board its follows go to its
    first senders. On the tally a message is a report whose key is its receiver.
    """
    trace = load_trace(file)
    spec = ReplaySpec.of(trace, **given(settings))
    with shown_progress() as progress:
        outcome = play(trace, spec, progress)
    summary = outcome.summary()
    if as_json:
        click.echo(json.dumps({**summary, "without_token": outcome.without_token()}))
        return
    refused = int((outcome.leaving == NEVER).sum())
    cause = _CAUSES[spec.channel].format(**summary, left=summary["dropped"] - refused)
    summary.update(trace=printable(trace.name), share=summary["delivered"] / summary["sent"])
    click.echo(_REPORT.format(**summary, cause=cause))
    if summary["delivered"]:
        click.echo(_DELAY.format(**summary))
