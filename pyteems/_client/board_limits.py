"""What the messenger needs of a board, and how it shares out a client's follows and cells."""

from pyteems._client.board_store import BoardStore
from pyteems._client.group_posts import POST_OVERHEAD, TIP_OVERHEAD
from pyteems._client.pair_posts import CHUNK_OVERHEAD
from pyteems._client.pieces import FRAMING_BYTES, PIECE_BYTES
from pyteems._client.store import Store
from pyteems._errors import InputError
from pyteems._formats.params import Params

OWNER = "messenger"
_LEAST = {"msg_size": 512, "follows": 8, "post_keep": 8}
_RECORD_OVERHEAD = 178  # Of Olm's pre-key messages, which last until the contact writes back.
_CELLS_OF_A_PAIR = 2  # One for its hello or receipt, and one for a chunk.
_OWN_LABELS = 2  # For requests, and for contacts' hellos.


def fits_messenger(params: Params) -> bool:
    return all(getattr(params, name) >= least for name, least in _LEAST.items())


def check_board(params: Params) -> None:
    if not fits_messenger(params):
        needs = ", ".join(f"{name} of at least {least}" for name, least in _LEAST.items())
        raise InputError(f"this needs a fleet with a board that has {needs}")


def piece_bytes(params: Params, kind: str) -> int:
    overheads = {"pair": CHUNK_OVERHEAD + _RECORD_OVERHEAD, "tip": TIP_OVERHEAD}
    return min(params.max_body - overheads.get(kind, POST_OVERHEAD) - FRAMING_BYTES, PIECE_BYTES)


def most_parties(params: Params) -> int:
    return min(params.follows - _spare_follows(params), params.post_keep // 2 // _CELLS_OF_A_PAIR)


def most_old_labels(params: Params) -> int:
    """Of groups' earlier generations. Other applications get the rest of the spare follows."""
    return max((_spare_follows(params) - _OWN_LABELS) // 2, 1)


def _spare_follows(params: Params) -> int:
    return max(params.follows // 17, _OWN_LABELS + 1)


def count_parties(store: Store) -> int:
    """Those that have a follow."""
    query = (
        "SELECT count(*) FROM conversations WHERE NOT removed AND kind != 'thread' "
        "AND coalesce(standing, '') NOT IN ('invited', 'removed')"
    )
    return int(store.run(query).fetchone()[0])


def check_room(store: Store, params: Params) -> None:
    check_board(params)
    if count_parties(store) >= most_parties(params):
        raise InputError(
            f"this fleet gives each user room for {most_parties(params)} contacts and groups, "
            "and all is taken; remove one first"
        )


def shared_cells(store: Store, board: BoardStore, params: Params, is_file: bool) -> int:
    """How many more cells letters may hold, beside those that are reserved for contacts.

    A file leaves some for texts, and texts leave some for posts that are never pinned.
    """
    (owed,) = store.run(
        "SELECT ? * (SELECT count(*) FROM conversations WHERE kind = 'pair') - count(*) FROM "
        "(SELECT DISTINCT tag, serial IS NULL FROM posts "
        "WHERE pinned = 1 AND owner = ? AND tag > 0)",
        *(_CELLS_OF_A_PAIR, OWNER),
    ).fetchone()
    return int(board.spare_cells() - owed - -(-params.post_keep // (16 if is_file else 32)))
