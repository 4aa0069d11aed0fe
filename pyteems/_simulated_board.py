"""What a simulation's clients follow, and what they are about to post."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pyteems._errors import InputError
from pyteems._formats import board
from pyteems._formats.params import Params, whole_number
from pyteems._formats.topic import parse_posting_key, parse_reading_key


@dataclass(frozen=True)
class Post:
    """A delivered post. Nothing in it names its writer. Stamps rise within a topic."""

    body: bytes
    attributes: tuple[int, ...]
    epoch: int
    stamp: int
    reading_key: str = field(repr=False)


@dataclass
class _Reader:
    follows: dict[int, board.Follow] = field(default_factory=dict)  # By place, as is the next.
    reading_keys: dict[int, str] = field(default_factory=dict)
    changed: set[int] = field(default_factory=set)
    turn: int = 0


class SimulatedBoard:
    def __init__(self, params: Params) -> None:
        self._params = params
        self._readers: dict[int, _Reader] = {}
        self._queued: dict[int, list[board.Upload]] = defaultdict(list)
        self._posted: Counter[int] = Counter()

    def follow(
        self, client: int, reading_key: str, where: Mapping[int, tuple[int, int]], after: int
    ) -> None:
        params = self._params
        board.check_board(params)
        follow = board.Follow(
            parse_reading_key(reading_key).label,
            whole_number("after", after, 0, 2**64 - 1),
            board.checked_ranges(params, where),
        )
        reader = self._readers.setdefault(client, _Reader())
        place = next((at for at in range(params.follows) if at not in reader.follows), None)
        if place is None:
            raise InputError(f"client {client} can follow no more: follows is {params.follows}")
        reader.follows[place], reader.reading_keys[place] = follow, reading_key
        reader.changed.add(place)

    def unfollow(self, client: int, reading_key: str) -> None:
        key, reader = parse_reading_key(reading_key).label, self._readers.get(client, _Reader())
        places = {place for place, follow in reader.follows.items() if follow.key == key}
        if not places:
            raise InputError(f"client {client} does not follow that topic")
        for place in places:
            del reader.follows[place], reader.reading_keys[place]
        reader.changed |= places

    def post(
        self,
        client: int,
        posting_key: str,
        body: bytes,
        cell: int | None,
        attributes: Sequence[int],
        lifetime: int | None,
    ) -> None:
        params = self._params
        board.check_board(params)
        upload = board.Upload(
            self._posted[client] % params.post_keep if cell is None else cell,
            parse_posting_key(posting_key).label,
            body,
            tuple(attributes),
            0 if lifetime is None else whole_number("lifetime", lifetime, 1, board.LARGEST),
        )
        upload = board.checked_upload(params, upload)
        if len(self._queued[client]) == params.post_out:
            raise InputError(
                f"client {client} has no post left in this epoch: post_out is {params.post_out}"
            )
        self._queued[client].append(upload)
        self._posted[client] += cell is None

    def must_attach(self, offline: set[int]) -> set[int]:
        """The clients with more changes than a bundle holds."""
        return {each for each, reader in self._readers.items() if len(reader.changed) > 1} - offline

    def take_tables(self, home: int) -> Iterator[tuple[int, bytes]]:
        for client, reader in self._readers.items():
            if client % self._params.servers == home:
                places = range(self._params.follows)
                follows = [reader.follows.get(place, board.Follow()) for place in places]
                reader.changed.clear()
                yield client, board.pack_table(self._params, follows, reader.turn)

    def take_uploads(self, offline: set[int], *, posting: bool) -> Iterator[tuple[int, bytes]]:
        changing = {client for client, reader in self._readers.items() if reader.changed}
        for client in (changing | set(self._queued if posting else ())) - offline:
            change = None
            if client in changing:
                place = self._readers[client].changed.pop()
                change = place, self._readers[client].follows.get(place, board.Follow())
            posts = self._queued.pop(client, []) if posting else []
            yield client, board.pack_upload(self._params, posts, change)

    def readers(self) -> set[int]:
        return set(self._readers)

    def read(self, client: int, download: bytes) -> list[Post]:
        reader = self._readers[client]
        posts, reader.turn, cursors = board.read_download(self._params, download)
        for place, cursor in cursors.items():
            reader.follows[place] = reader.follows[place]._replace(cursor=cursor)
        return [
            Post(
                post.body,
                post.attributes,
                board.epoch_of(self._params, post.stamp),
                post.stamp,
                reader.reading_keys[post.follow],
            )
            for post in posts
        ]
