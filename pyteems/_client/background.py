"""Keeps a home online from a process of its own, which ends with its parent.

A screen that redraws for each message would otherwise compete with the link for the interpreter.
"""

import asyncio
import contextlib
import json
import logging
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from pyteems._client.home import AlreadyOnlineError
from pyteems._client.rollback import Consent
from pyteems._client.runner import stay_online
from pyteems._client.session_handler import SessionHandler
from pyteems._errors import TeemsError

IMPORT_ROOT = Path(__file__).parents[2]  # A child that starts here imports this very package.
_TAKE_OVER_SECONDS = 1


@contextlib.asynccontextmanager
async def online_in_background(
    home: Path,
    module: str = "pyteems._client.background",
    *,
    accept_rollback: bool = False,
    passphrase: str | None = None,
    pace: int = 1,
) -> AsyncIterator[asyncio.StreamReader]:
    """Yields the process's notes, one on each line."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", module, str(home), str(int(accept_rollback)), str(pace)),
        stdin=pipe,
        stdout=pipe,
        stderr=asyncio.subprocess.STDOUT,
        cwd=IMPORT_ROOT,
        start_new_session=True,
    )
    assert process.stdin is not None
    assert process.stdout is not None
    # Any user of this machine can read a command's arguments.
    process.stdin.write(json.dumps(passphrase).encode() + b"\n")
    try:
        yield process.stdout
    finally:
        process.stdin.close()
        await process.wait()


async def _until_input_closes(
    home: Path,
    passphrase: str | None,
    consent: Consent,
    pace: int,
    handler_type: type[SessionHandler],
) -> None:
    task = asyncio.current_task()
    assert task is not None
    loop = asyncio.get_running_loop()

    def stop() -> None:
        loop.remove_reader(sys.stdin)
        task.cancel()

    loop.add_reader(sys.stdin, stop)
    while True:
        with contextlib.suppress(AlreadyOnlineError):
            await stay_online(home, passphrase, None, None, consent, pace, handler_type)
        await asyncio.sleep(_TAKE_OVER_SECONDS)


def main(handler_type: type[SessionHandler] = SessionHandler) -> None:
    logging.basicConfig(format="%(message)s")
    try:
        with contextlib.suppress(asyncio.CancelledError):
            home, consent = Path(sys.argv[1]), Consent(sys.argv[2] == "1")
            passphrase = json.loads(sys.stdin.buffer.readline() or "null")
            asyncio.run(
                _until_input_closes(home, passphrase, consent, int(sys.argv[3]), handler_type)
            )
    except TeemsError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
