"""The inside of a supervised process: its orders, its heartbeat and its failure."""

import asyncio
import faulthandler
import os
import socket
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from pyteems._core import EnclaveError
from pyteems._errors import TeemsError
from pyteems._fleet.messages import BEAT_SECONDS, SUPERVISOR, Message, decode_line, encode_line
from pyteems._host.errors import LinkLostError

_IDLE_CPU_SECONDS = 0.01  # In one beat. The heartbeat itself takes far less.


class Controller:
    """The way to the controller, through the supervisor. No other channel takes orders."""

    def __init__(self, name: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter):
        # Gives a count that grows with any progress, and the name of the process that is awaited.
        self.status: Callable[[], tuple[int, str | None]] = lambda: (0, None)
        self.computing_is_progress = True  # Not for a process that strangers can keep busy.
        self._name, self._reader, self._writer = name, reader, writer

    def tell(self, kind: str, **fields: Any) -> None:
        self._writer.write(encode_line(self._name, kind, **fields))

    async def order(self) -> Message:
        """The next order. Its `arrived` is when this host got it, by `time.monotonic`."""
        arrived, order = decode_line(await self._reader.readuntil())
        return {**order, "arrived": float(arrived)}

    async def beat(self) -> None:
        last_cpu, last_progress = 0.0, 0
        while True:
            cpu, (progress, awaits) = time.process_time(), self.status()
            computed = self.computing_is_progress and cpu - last_cpu > _IDLE_CPU_SECONDS
            busy = computed or progress != last_progress
            self._writer.write(encode_line(SUPERVISOR, "beat", busy=busy, awaits=awaits))
            last_cpu, last_progress = cpu, progress
            await asyncio.sleep(BEAT_SECONDS)

    def fail(self, error: BaseException) -> NoReturn:
        """Reports the error and exits at once, since threads may be blocked on sockets."""
        if isinstance(error, TeemsError | EnclaveError):
            cause = str(error)
        elif isinstance(error, MemoryError):
            cause = "out of memory"
        else:
            traceback.print_exception(error)
            cause = f"{type(error).__name__}: {error}"
        log(f"failed: {cause}")
        # A lost link is usually the echo of another's failure, which the controller prefers.
        self.tell("failed", cause=f"failed ({cause})", echo=isinstance(error, LinkLostError))
        os._exit(1)


Role = Callable[[Controller, Message], Awaitable[None]]


def log(text: str) -> None:
    """Adds a line to this process's log. Only public values belong there."""
    os.write(2, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n".encode(errors="replace"))


def run_role(name: str, role: Role, settings: Message, control: socket.socket) -> None:
    """Runs the role as the whole of this process."""
    faulthandler.enable()
    log(f"{name} is process {os.getpid()} on {socket.gethostname()}")

    async def main() -> None:
        streams = await asyncio.open_unix_connection(sock=control, limit=sys.maxsize)
        controller = Controller(name, *streams)
        asyncio.get_running_loop().set_exception_handler(
            lambda _, context: controller.fail(
                context.get("exception") or RuntimeError(context["message"])
            )
        )
        heartbeat = asyncio.create_task(controller.beat())
        try:
            await role(controller, settings)
        except Exception as error:
            controller.fail(error)
        heartbeat.cancel()
        os._exit(0)

    asyncio.run(main())
