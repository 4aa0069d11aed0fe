"""A service that relays searches to an HTTP backend, and hides from it who searches, and when.

    python relay.py HOME KEYS "https://search.example/?q={}" DECOYS

It makes one request in each interval. When nobody has asked, it repeats an earlier search.
"""

import argparse
import asyncio
import collections
import http.client
import secrets
import sys
import time
import urllib.parse
import urllib.request
from collections.abc import Iterable
from pathlib import Path

from pyteems import Client, Question, TeemsError

MOST_QUERY_CHARACTERS = 500
MOST_RESULT_BYTES = 8000
MOST_WAITING = 100
REMEMBERED = 10_000
BACKEND_SECONDS = 10


def fetch(template: str, query: str) -> dict[str, str]:
    url = template.replace("{}", urllib.parse.quote(query, safe=""))
    try:
        with urllib.request.urlopen(url, timeout=BACKEND_SECONDS) as response:
            return {"result": response.read(MOST_RESULT_BYTES).decode(errors="replace")}
    except (OSError, http.client.HTTPException):
        return {"error": "the backend did not answer"}


async def next_tick(interval: float) -> None:
    await asyncio.sleep(interval - time.monotonic() % interval)


class Relay:
    def __init__(self, client: Client, template: str, decoys: Iterable[str]) -> None:
        self._client, self._template = client, template
        self._earlier = collections.deque(decoys, REMEMBERED)
        self._waiting: asyncio.Queue[Question] = asyncio.Queue(MOST_WAITING)

    async def run(self, reading_key: str, interval: float) -> None:
        questions = self._client.questions(reading_key)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._search_at_a_constant_rate(tasks, interval))
            async for question in questions:
                if isinstance(question.body, str) and len(question.body) <= MOST_QUERY_CHARACTERS:
                    await self._waiting.put(question)
                else:
                    self._answer(question, {"error": "a search is a short text"})

    async def _search_at_a_constant_rate(self, tasks: asyncio.TaskGroup, interval: float) -> None:
        """Each request has its own task, so that a slow one delays no other."""
        while True:
            await next_tick(interval)
            question = None if self._waiting.empty() else self._waiting.get_nowait()
            tasks.create_task(self._search(question))

    async def _search(self, question: Question | None) -> None:
        query = question.body if question else secrets.choice(self._earlier)
        result = await asyncio.to_thread(fetch, self._template, query)
        if question:
            self._earlier.append(query)
            self._answer(question, result)

    def _answer(self, question: Question, body: dict[str, str]) -> None:
        try:
            self._client.answer(question, body)
        except TeemsError as error:  # Too long for this fleet, or too many wait.
            print(f"not answered: {error}", file=sys.stderr)


async def serve(home: Path, keys: str, template: str, decoys: list[str], interval: float) -> None:
    with Client(home) as client:
        async with client.online():
            try:
                await Relay(client, template, decoys).run(keys, interval)
            except* TeemsError as errors:
                raise errors.exceptions[0] from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path, help="of a user on a fleet that has a board")
    parser.add_argument("keys", type=Path, help="a file from `teems topic new`")
    parser.add_argument("url", help="of the backend, with {} for the search")
    parser.add_argument("decoys", type=Path, help="searches to begin with, one on each line")
    parser.add_argument("--interval", type=float, default=1, metavar="SECONDS")
    options = parser.parse_args()
    if not options.url.startswith(("http://", "https://")) or "{}" not in options.url:
        parser.error("the URL must start with http:// or https://, and have {} for the search")
    if not 0.001 <= options.interval <= 3600:
        parser.error("the interval must be from 0.001 to 3600 seconds")
    try:
        keys, lines = (path.read_text("utf-8-sig") for path in (options.keys, options.decoys))
        if not (decoys := [line.strip() for line in lines.splitlines() if line.strip()]):
            parser.error(f"{options.decoys} holds no search")
        asyncio.run(serve(options.home, keys, options.url, decoys, options.interval))
    except (TeemsError, OSError, UnicodeDecodeError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
