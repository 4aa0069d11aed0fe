import random

from click.testing import CliRunner

from pyteems._cli import main


def teems(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def write(path, rows):
    path.write_text("".join(f"{sender} {receiver} {time}\n" for sender, receiver, time in rows))
    return path


def bursts(seed, users=9, messages=120):
    """Unsorted, with popular receivers, ties, letters to oneself and long silences."""
    draws = random.Random(seed)
    names = [f"user-{number}" for number in range(users)]
    starts = [draws.randrange(10**9, 10**9 + 10**6) for _ in range(5)]
    return [
        (
            draws.choice(names),
            draws.choices(names, [1 / rank for rank in range(1, users + 1)])[0],
            draws.choice(starts) + draws.randrange(12),
        )
        for _ in range(messages)
    ]
