"""The control of the traffic audit: a client that gives itself away. Never for real use."""

import time
from collections.abc import Callable

from pyteems._client import background
from pyteems._client.session import Event
from pyteems._client.session_handler import SessionHandler

_THINKING_SECONDS = 0.02


class _LeakySessionHandler(SessionHandler):
    """Sends nothing until it has had something to say, and from then on answers late."""

    _chatting = False

    def handle(self, event: Event, send_bundle: Callable[[int, bytes], None]) -> None:
        def send_if_chatting(saved: int, body: bytes) -> None:
            self._chatting |= any(body)
            if self._chatting:
                time.sleep(_THINKING_SECONDS)
                send_bundle(saved, body)

        super().handle(event, send_if_chatting)


if __name__ == "__main__":
    background.main(_LeakySessionHandler)
