"""How far files have got, and how long they still need. The caller holds the transaction."""

from collections import Counter

from pyteems._client.board_limits import piece_bytes
from pyteems._client.envelope import Envelope
from pyteems._client.home import Home
from pyteems._client.planning import bytes_per_epoch
from pyteems._client.records import Transfer
from pyteems._formats.params import Params, has_board


def under_way(home: Home) -> list[Transfer]:
    store, transfers = home.store, []
    seconds_per_byte = store.continuity().period_ms / 1000 / _bytes_per_epoch(home.manifest.params)
    ahead: Counter[str] = Counter()  # Files to one contact go one after another.
    queued = "letters.number IN (SELECT letter FROM undelivered WHERE is_file AND NOT cancelled)"
    for row in store.letters(queued):
        if row["state"] == "queued":
            name, size = row["name"], row["size"]
            left = min(size, row["length"] - row["taken"])
            ahead[name] += left
            seconds = ahead[name] * seconds_per_byte if seconds_per_byte else None
            transfers.append(
                Transfer(row["number"], name, row["file_name"], size, size - left, seconds)
            )
    for name, first_piece, missing in store.arriving():
        file_name, size = Envelope.describe(first_piece)
        if file_name:
            seconds = missing * seconds_per_byte or None
            transfers.append(Transfer(None, name, file_name, size, max(size - missing, 0), seconds))
    return transfers


def _bytes_per_epoch(params: Params) -> float:
    if has_board(params):
        return min(params.post_out, params.post_in) * max(piece_bytes(params, "pair"), 1)
    return bytes_per_epoch(params) or 1
