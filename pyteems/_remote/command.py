"""A command that runs over SSH."""

import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from paramiko import Channel, SSHException

from pyteems._fleet.launcher import Host
from pyteems._fleet.messages import READ_BYTES, describe_exit

_EXIT_SECONDS = 5
_DRAIN_SECONDS = 2
_SHELL_SIGNAL_BASE = 128
_ERROR_TAIL_BYTES = 300


class RemoteCommand:
    """Its standard error is read all the time, because unread, it would block the output too."""

    def __init__(self, channel: Channel, log: Path | None = None) -> None:
        self._channel = channel
        self._log = log
        self._last_errors = b""
        self._error_reader = threading.Thread(target=self._read_errors, daemon=True)
        self._error_reader.start()
        threading.Thread(target=self._close_after_exit, daemon=True).start()

    def send(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), READ_BYTES):  # sendall copies the rest at each packet.
                self._channel.sendall(data[start : start + READ_BYTES])
        except (EOFError, SSHException) as error:
            raise OSError(str(error)) from None

    def receive(self) -> bytes:
        with suppress(EOFError, SSHException):
            return self._channel.recv(READ_BYTES)
        return b""

    def close_input(self) -> None:
        with suppress(EOFError, SSHException):
            self._channel.shutdown_write()

    def exit_status(self) -> int | None:
        """None if a signal ended it or the connection broke."""
        self._channel.status_event.wait(_EXIT_SECONDS)
        return None if self._channel.exit_status < 0 else self._channel.exit_status

    def ending(self) -> str:
        """How it ended, with its last line of errors."""
        status = self.exit_status()
        self._error_reader.join(_EXIT_SECONDS)
        if status is None:
            return "was killed, or the SSH connection broke"
        if status - _SHELL_SIGNAL_BASE in signal.valid_signals():
            return describe_exit(_SHELL_SIGNAL_BASE - status)
        last_line = self._last_errors.decode(errors="replace").strip().rpartition("\n")[2]
        return f"exited with status {status}" + (f" ({last_line})" if last_line else "")

    def _close_after_exit(self) -> None:
        """A login script's background job keeps the output open for as long as it runs."""
        self._channel.status_event.wait()
        time.sleep(_DRAIN_SECONDS)
        with suppress(OSError, EOFError, SSHException):
            self._channel.close()

    def _read_errors(self) -> None:
        while True:
            try:
                data = self._channel.recv_stderr(READ_BYTES)
            except TimeoutError:
                continue
            except (OSError, EOFError, SSHException):
                return
            if not data:
                return
            self._last_errors = (self._last_errors + data)[-_ERROR_TAIL_BYTES:]
            if self._log:
                # A full disk should cost the log and not the run.
                with suppress(OSError), self._log.open("ab") as log:
                    log.write(data)


class SshConnection(RemoteCommand):
    """The command is a supervisor."""

    def __init__(self, host: Host, channel: Channel, log: Path) -> None:
        with suppress(OSError):
            log.touch()
        super().__init__(channel, log)
        self.host = host

    def why_ended(self) -> str:
        return f"its supervisor {self.ending()}; see {self._log}"
