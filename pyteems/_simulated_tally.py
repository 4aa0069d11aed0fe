"""What a simulation's clients are about to report, and the last release."""

from collections.abc import Iterator

from pyteems import _core
from pyteems._errors import InputError
from pyteems._formats.params import Params
from pyteems._formats.tally import TallyRow, pack_report, read_release, tally_of


class SimulatedTally:
    def __init__(self, params: Params) -> None:
        self._params = params
        self._queued: dict[int, bytes] = {}
        self._reported: set[int] = set()  # In this window.
        self._rows: list[TallyRow] = []

    def report(self, client: int, key: bytes | str, value: int) -> None:
        report = pack_report(tally_of(self._params), key, value)
        if client in self._queued or client in self._reported:
            raise InputError(f"client {client} has already made its one report of this window")
        self._queued[client] = report

    def take_reports(self, offline: set[int]) -> Iterator[tuple[int, bytes]]:
        for client in self._queued.keys() - offline:
            self._reported.add(client)
            yield client, self._queued.pop(client)

    def end_epoch(self, epoch: int, first_server: _core.Enclave) -> None:
        tally = self._params.tally
        if tally and epoch % tally.window == 0:
            self._rows = read_release(tally, first_server.tally()).rows
            self._reported.clear()

    def rows(self) -> list[TallyRow]:
        tally_of(self._params)
        return list(self._rows)
