"""The `worlds` check and its control. Prints what was seen, or exits with what went wrong."""

import sys

from pyteems._audit.verdicts import CheckFailedError
from pyteems._audit.worlds import board, tally
from pyteems._audit.worlds.campaign import CAMPAIGNS, campaign
from pyteems._audit.worlds.cases import CASES
from pyteems._audit.worlds.controls import CONTROLS
from pyteems._audit.worlds.world import compare


def check() -> str:
    plays = [(f"the case '{name}'", case, 0) for name, case in CASES.items()]
    plays += [(f"campaign {seed}", campaign(seed), seed) for seed in range(CAMPAIGNS)]
    for name, scenario, seed in plays:
        try:
            compare(scenario, seed)
        except CheckFailedError as error:
            raise CheckFailedError(f"{name} failed\n{error}") from None
    return f"the adversary learnt nothing in {len(CASES)} cases and {CAMPAIGNS} random campaigns"


def control() -> str:
    for one in CONTROLS:
        one.demand_caught()
    return f"caught the lack of {', '.join(one.name for one in CONTROLS)}"


if __name__ == "__main__":
    parts = {"check": check, "control": control}
    parts |= {"check-board": board.check, "control-board": board.control}
    parts |= {"check-tally": tally.check, "control-tally": tally.control}
    try:
        print(parts[sys.argv[1]]())
    except CheckFailedError as failure:
        sys.exit(str(failure))
