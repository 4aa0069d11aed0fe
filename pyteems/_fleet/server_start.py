"""How a server starts, in an experiment and in the service alike."""

import socket
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Self

from pyteems import _core, _engines
from pyteems._backend import open_enclave
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller
from pyteems._formats.network import Network
from pyteems._formats.params import Params, params_from_table, params_to_table
from pyteems._host.server import Server
from pyteems._host.sockets import listen


def params_to_message(params: Params) -> Message:
    """With the compiled engine, if that is from a file: a host may have no compiler."""
    return {"values": params_to_table(params), "engine": _engines.portable_library(params.engine)}


def params_from_message(message: Message) -> Params:
    params = params_from_table(message["values"])
    _engines.adopt(params.engine, message["engine"])
    return params


@dataclass(frozen=True)
class ServerStart:
    """The controller makes it, and the server's process acts on it."""

    params: Params
    number: int
    backend: str
    door_key: bytes
    address: str
    ports: range | None  # None for any.
    open_door: bool = False
    image: bytes = b""  # A signed enclave, in place of this build's.
    network: Network | None = None  # To emulate.

    def to_message(self) -> Message:
        return vars(self) | {
            "params": params_to_message(self.params),
            "door_key": self.door_key.hex(),
            "image": b64encode(self.image).decode(),
            "ports": self.ports and [self.ports.start, self.ports.stop],
            "network": self.network and asdict(self.network),
        }

    @classmethod
    def from_message(cls, message: Message) -> Self:
        decoded: Message = {
            "params": params_from_message(message["params"]),
            "door_key": bytes.fromhex(message["door_key"]),
            "image": b64decode(message["image"]),
            "ports": message["ports"] and range(*message["ports"]),
            "network": message["network"] and Network(**message["network"]),
        }
        return cls(**message | decoded)

    def listen(self) -> socket.socket:
        return listen(self.address, self.ports)

    def open_enclave(self, state: bytes = b"") -> _core.Enclave:
        return open_enclave(
            self.params,
            self.number,
            self.door_key,
            backend=self.backend,
            open_door=self.open_door,
            state=state,
            image=self.image,
        )

    async def link(
        self,
        controller: Controller,
        enclave: _core.Enclave,
        listener: socket.socket,
        prepare: Callable[[Server], None] = lambda server: None,
    ) -> Server:
        """Awaits the fleet's keys and addresses, and leaves the server in its first `ingest`.

        `prepare` runs before any client is served.
        """
        fleet = await controller.order()
        enclave.pin(bytes.fromhex(fleet["keys"]))
        server = Server(enclave, self.params, self.number, listener, network=self.network)
        prepare(server)
        await server.link_up(fleet["addresses"])
        await server.advance()
        controller.tell("linked")
        return server


def round_status(server: Server) -> tuple[int, str | None]:
    """For `Controller.status`."""
    progress = server.enclave.progress()
    return server.events, f"server-{progress.first_awaited}" if progress.awaited else None
