"""`teems short-test`."""

import click

from pyteems._cli._options import backend_option
from pyteems._cli._progress import shown_progress
from pyteems._fleet.experiment import run_experiment
from pyteems._fleet.report import describe, short_test_output
from pyteems._fleet.spec import RunSpec
from pyteems._formats.params import Params


@click.command()
@backend_option
def command(backend: str) -> None:
    """Run the paper's short test: 128 clients, 4 servers and two epochs on the ID channel."""
    params = Params(clients=128, servers=4, engine="waksman")
    with shown_progress() as progress:
        spec = RunSpec(params, channel="id", epochs=2, backend=backend)
        result = run_experiment(spec, progress=progress)
    click.echo(f"{describe(result)}\n\n{short_test_output(result)}")
