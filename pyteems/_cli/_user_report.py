"""`teems user report`."""

from collections import Counter

import click

from pyteems._cli._user_options import client_command
from pyteems._client import reports, wording
from pyteems._client.client import Client
from pyteems._formats.params import Tally, poll_keys
from pyteems._formats.tally import tally_of
from pyteems._formats.text import counted, printable


@client_command
@click.argument("key", required=False)
@click.argument("value", type=int, default=0)
@click.option("--budget", type=float, metavar="EPSILON", help="From now on, the most in 24 hours.")
@click.option("--delta-budget", type=float, metavar="DELTA", help="The same for delta.")
@click.option("--insecure-exact", is_flag=True, help="Report even to a tally that has no noise.")
def report(
    client: Client,
    key: str | None,
    value: int,
    budget: float | None,
    delta_budget: float | None,
    insecure_exact: bool,
) -> None:
    """Queue a report for the fleet's tally. Without a KEY, only show its terms and your budget."""
    tally = tally_of(client._home.manifest.params)
    if (budget, delta_budget) != (None, None):
        client.set_budget(epsilon=budget, delta=delta_budget)
    if key is not None:
        client.report(key, value, insecure_exact=insecure_exact)
    click.echo("\n".join([*_terms(tally), _spending(client)]))
    if not client.attested:
        click.echo(f"warning: {wording.UNATTESTED}", err=True)
    if abs(value) > tally.bound:
        click.echo(f"warning: {value} is past the bound of {tally.bound}, and is clipped", err=True)


def _terms(tally: Tally) -> list[str]:
    guarantee = (
        "none: this tally is exact, so its operator can learn your report"
        if tally.insecure_exact
        else f"each report is differentially private, with epsilon {tally.epsilon:g} and delta"
        f" {tally.delta:g}"
    )
    sums = f" and sums of values from -{tally.bound} to {tally.bound}" if tally.bound else ""
    return [
        f"Guarantee  {guarantee}",
        f"Released   counts{sums}, for up to {counted(tally.rows, 'key')}, every"
        f" {counted(tally.window, 'epoch')}",
        *([f"Keys       {printable(', '.join(poll_keys(tally)))}"] if tally.keys else []),
    ]


def _spending(client: Client) -> str:
    with client._store.reading():
        home = client._home
        budget, recent = reports.budget_of(home), reports.recent(home)
        allowed, left = reports.room_beside(home, []), reports.room_beside(home, recent)
    states = Counter(report["state"].replace("offered", "queued") for report in recent)
    made = ", ".join(f"{count} {state}" for state, count in states.items()) or "none"
    return (
        f"Budget     epsilon {budget.epsilon:g} and delta {budget.delta:g} in any 24 hours, which"
        f" is {counted(allowed, 'report')}\n"
        f"Reports    {made}; {left} left"
    )
