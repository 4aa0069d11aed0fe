"""An engine must deliver what the model says. It runs in a process of its own, as it may crash."""

import sys

from pyteems import _core, _engines
from pyteems._audit import engines
from pyteems._audit.delivery_model import AWKWARD, hold_to_model
from pyteems._audit.driver import run
from pyteems._audit.verdicts import CheckFailedError, demand
from pyteems._client.background import IMPORT_ROOT
from pyteems._errors import TeemsError
from pyteems._formats.params import Params
from pyteems._simulation import Message, Simulation

# With enough rows that a bucket which is too small overflows.
_LARGER = [Params(600, 4, msg_size=64), Params(500, 5, msg_size=64, id_out=2, id_in=8)]
_WRONG = 3


def check(engine: str) -> str:
    """Runs every traffic pattern on fleets of awkward sizes."""
    done = run([sys.executable, "-m", __name__, engine], tolerated=_WRONG, cwd=IMPORT_ROOT)
    verdict = done.stdout.decode(errors="replace").strip().rpartition("\n")[2]
    demand(done.returncode == 0 and verdict, verdict or "the engine ended its process")
    return verdict


def control() -> str:
    """The same model must notice mail that is lost, and mail that goes to another client."""

    class Losing(Simulation):
        def inbox(self, client: int) -> list[Message]:
            return super().inbox(client)[1:]

    class Misdelivering(Simulation):
        def inbox(self, client: int) -> list[Message]:
            return super().inbox(client ^ 1)

    for fault in (Losing, Misdelivering):
        with fault(Params(4, 1)) as simulation:
            try:
                hold_to_model(simulation, 1)
            except CheckFailedError:
                continue
        raise CheckFailedError(f"the planted fault '{fault.__name__.lower()}' was not caught")
    return "caught the planted faults losing, misdelivering"


def _main(engine: str) -> int:
    fleets = [fleet for each in AWKWARD + _LARGER if (fleet := engines.accepted(each, engine))]
    delivered = 0
    for params in fleets:
        try:
            with Simulation(params) as simulation:
                delivered += hold_to_model(simulation, 1)
        except (CheckFailedError, TeemsError, _core.EnclaveError) as error:
            print(f"{error}, with {params}".replace(engine, _engines.name_of(engine)))
            return _WRONG
    print(f"{delivered} messages on {len(fleets)} fleets arrived as the model says")
    return 0 if delivered else _WRONG


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1]))
