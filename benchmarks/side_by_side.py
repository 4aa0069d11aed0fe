"""Compares `teems bench` of two installations, which take turns at running one round of it.

Other flags go to `teems bench`. It fails if the new one is worse on some line in every round.
"""

import argparse
import json
import subprocess
import sys
from statistics import median

# Memory differs a little from run to run, but so steadily that the spread alone would not allow it.
TOLERANCE = 0.02


def one_round(teems: str, flags: list[str]) -> dict[str, float]:
    command = [teems, "bench", "--json", "--repeats", "1", *flags]
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        sys.exit(f"cannot run {teems}: {error.strerror}")
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    report = json.loads(done.stdout)
    return {"S": report["S"]} | {line["name"]: line["value"] for line in report["results"]}


def verdict(ratios: list[float]) -> str:
    if min(ratios) > 1 + TOLERANCE:
        return "WORSE"
    return "better" if max(ratios) < 1 - TOLERANCE else "same"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("old", help="the path of one `teems` command")
    parser.add_argument("new", help="the path of the other")
    parser.add_argument("--rounds", type=int, default=6)
    options, flags = parser.parse_known_args()
    if options.rounds < 2:
        parser.error("a spread takes at least 2 rounds")
    old: list[dict[str, float]] = []
    new: list[dict[str, float]] = []
    turns = [(options.old, old), (options.new, new)]
    for number in range(1, options.rounds + 1):
        for teems, rounds in turns:
            print(f"round {number} of {options.rounds}: {teems}", file=sys.stderr)
            rounds.append(one_round(teems, flags))
        turns.reverse()

    print(f"{'seconds or bytes':<36}{'old':>11}{'new':>11}{'new / old':>11}{'spread':>15}")
    worse = False
    for name in (name for name in old[0] if name in new[0]):
        before, after = [each[name] for each in old], [each[name] for each in new]
        ratios = [second / first for first, second in zip(before, after, strict=True)]
        spread = f"{min(ratios):.3f}–{max(ratios):.3f}"
        print(
            f"{name:<36}{median(before):>11.4g}{median(after):>11.4g}"
            f"{median(ratios):>11.3f}{spread:>15}  {verdict(ratios)}"
        )
        worse |= name != "S" and verdict(ratios) == "WORSE"
    sys.exit(worse)


if __name__ == "__main__":
    main()
