"""The links that have one client each. `_core.ClientSockets` serves them without Python.

A bundle is not needed before its batch closes. So a server with many clients lets them gather in
the kernel for a moment, and pays for one wake-up and one ECALL in place of hundreds.
"""

import select
from asyncio import TimerHandle
from collections.abc import Callable

from pyteems import _core
from pyteems._host.link import Link
from pyteems._host.reactor import Reactor

_PAUSE_SECONDS_A_LINK = 2e-6
_LEAST_PAUSE_SECONDS = 0.001
_MOST_PAUSE_SECONDS = 0.05
_SPARE_READS = 4  # For links on which late bundles lie in front of this epoch's.


class SingleClients:
    def __init__(self, reactor: Reactor[Link], plan: _core.Plan) -> None:
        self._reactor = reactor
        self._sockets = _core.ClientSockets(reactor.enclave, plan)
        self._links: dict[int, Link] = {}  # By number.
        self._pause: TimerHandle | None = None
        # Pausing changes this poll's interest. Adding the sockets' own poll to the loop again would
        # make the kernel visit every socket, in search of cycles.
        self._switch = select.epoll()
        self._switch.register(self._sockets, select.EPOLLIN)
        reactor.loop.add_reader(self._switch, self._read)

    def add(self, link: Link) -> None:
        self._links[link.number] = link
        link.hand_over(self._sockets)

    def forget(self, link: Link) -> None:
        """After it has closed."""
        self._links.pop(link.number, None)

    def offer_held(self) -> None:
        self._run(self._sockets.offer_held)

    def catch_up(self) -> None:
        """Reads what has gathered. A flood cannot keep it from returning."""
        for _ in range(len(self._links) // self._sockets.links_in_a_read() + _SPARE_READS):
            if not self._run(self._sockets.read)[1]:
                return

    def send_mailboxes(self) -> list[tuple[Link, bytes]]:
        """Returns what sockets did not take, for their links to queue."""
        unsent, _ = self._run(self._sockets.send_mailboxes)
        return [(self._links[number], rest) for number, rest in unsent]

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        if not self._switch.closed:
            self._reactor.loop.remove_reader(self._switch)
            self._switch.close()

    def _listen(self) -> None:
        self._switch.modify(self._sockets, select.EPOLLIN)

    def _read(self) -> None:
        _, more = self._run(self._sockets.read)
        seconds = min(len(self._links) * _PAUSE_SECONDS_A_LINK, _MOST_PAUSE_SECONDS)
        if not more and seconds >= _LEAST_PAUSE_SECONDS:
            self._switch.modify(self._sockets, 0)
            self._pause = self._reactor.loop.call_later(seconds, self._listen)
        self._reactor.notice()

    def _run(self, call: Callable[[], "_core._Leftovers"]) -> tuple[list[tuple[int, bytes]], bool]:
        try:
            ended, unsent, more = call()
        except _core.EnclaveError as error:
            self._reactor.fail(error)
            return [], False
        for number, why in ended:
            self._links[number].close(why)
        return unsent, more
