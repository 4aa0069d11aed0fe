"""The C++ core. Every call that can take long releases the GIL."""

import enum
from collections.abc import Iterable
from typing import TypeAlias, final

from typing_extensions import Buffer

class EnclaveError(Exception):
    """An ECALL was refused. The message is a sentence."""

class LinkError(EnclaveError):
    """What came over this link is of no use. Disconnect it; the enclave goes on."""

class AbortError(EnclaveError):
    """A peer's frame failed. The enclave does no more work, and has to be opened anew."""

def simd() -> str:
    """The path that new enclaves take. ValueError if TEEMS_SIMD names one that cannot run."""

def crypto() -> str:
    """The provider that new native enclaves take, likewise under TEEMS_CRYPTO."""

def available_simd() -> list[str]: ...
def available_crypto() -> list[str]: ...
def cpuid(leaf: int, subleaf: int) -> tuple[int, int, int, int]:
    """EAX to EDX; zeros past the last leaf, and off x86."""

@final
class Plan:
    """Sizes for one server. All servers of a fleet have the same."""

    memory_bytes: int
    max_clients: int  # On the fullest home server.
    client_links: int  # Links M … M + client_links − 1 are for clients.
    max_frame_bytes: int  # With its header. Buffers for feed and drain need at least this.
    max_client_frame_bytes: int  # The largest that a link with one client sends.
    bundle_bytes: int  # Sealed, as are the next four.
    mailbox_bytes: int
    state_bytes: int
    parcel_bytes: int  # A whole frame.
    folded_bytes: int  # A whole frame.
    posts_bytes: int  # One client's posts of one epoch, sealed for the log.
    cells_bytes: int  # One client's checkpoint.
    banks: int  # Of cells, on each server: one for each client, and some to spare.
    tally_threshold: int  # The least noisy count that is released, or 0 for a poll.
    def mailbox_stream_bytes(self, clients: int) -> int:
        """All the mailbox frames of one epoch, on a link with this many clients."""

def plan(params: bytes) -> Plan: ...

# Each is a name, a number, a summary, whether it is oblivious, and its source's hash.
def engines() -> list[tuple[str, int, bytes, bool, str]]: ...
def channels() -> list[tuple[str, int, bytes, bool, str]]: ...
def load_engine(path: bytes) -> tuple[str, int, bytes, bool, str]:
    """Registers the engine of a library, and so runs its code. ValueError if it has none."""

# Each is a name, the index of its step, and a round's number.
def steps(params: bytes) -> list[tuple[str, int, int]]: ...
def rounds(params: bytes) -> list[tuple[str, int, int]]: ...
def traffic(params: bytes) -> list[tuple[int, int, int]]:
    """For each round, the fields of `teems_traffic`."""

class Stage(enum.Enum):
    """What an enclave waits for. In those from 16 up, the servers exchange frames.

    `work` leads from each to the next, skipping what the parameters do not need:
    linking, hello, ingest, (`close_batch`) closed, exchange …, storing, commit, release, ingest, ….
    The work that ends in `ingest` is the precomputation.
    """

    unopened = 0
    unpinned = 1
    linking = 2
    ingest = 3
    closed = 4
    storing = 5
    release = 6
    aborted = 7
    hello = 16
    exchange = 17  # A round of the schedule, or a pause between two of its steps.
    commit = 26

@final
class Progress:
    """Public values only."""

    stage: Stage
    round: int  # Its number, or 0 outside one.
    step: int  # The index of the one that the last `work` was in.
    epoch: int  # The one that is open or running; before the first, the last one completed.
    bundles: int  # Included in this epoch so far.
    enrolled: int
    awaited: int  # Peers that have yet to finish their handshake, or their part of this round.
    first_awaited: int
    unsent: int  # Peers that `drain` has more for.

@final
class Enclave:
    """The ECALLs, with the threads that help in them. For one caller at a time.

    Link i below M leads to server i. In `linking` and in each round, drain every peer's link and
    feed what they send until `awaited` and `unsent` are 0, then call `work`.
    """

    def __init__(self, threads: int, runtime: bytes = b"", image: bytes = b"") -> None:
        """Native, unless given the path of an SGX runtime, and the signed enclave that it loads."""
    @staticmethod
    def with_insecure_seed(threads: int, seed: int, /) -> Enclave:
        """Native, with every key and draw following from the seed. For the audit alone."""
    def open(
        self, params: bytes, server: int, door_key: bytes, open_door: bool, state: bytes
    ) -> None: ...
    def report(self, target: bytes = b"") -> tuple[bytes, bytes]:
        """The static key, and the platform's report that binds it, which natively is empty."""
    def pin(self, keys: bytes) -> None:
        """Takes all servers' static keys, joined in order."""
    def connect(self, link: int) -> None:
        """Starts a link afresh. To a lower-numbered peer, `drain` then has the handshake."""
    def disconnect(self, link: int) -> None: ...
    def feed(self, link: int, data: Buffer) -> int:
        """Takes whole frames and returns their size.

        It leaves a partial frame, and those that come too early: a peer's next round, or anything
        from a client outside `ingest`. Offer them again after the next `work`.
        """
    def feed_many(self, inputs: Iterable[tuple[int, Buffer]], /) -> list[tuple[int, str]]:
        """Feeds clients' links in one ECALL. For each: the size taken, and why it ended, if so."""
    def drain(self, link: int, out: Buffer) -> int:
        """Writes the whole frames that are due and fit; 0 if none are.

        A handshake or request that was fed has an answer, and in `release` an attached link has
        its mailboxes. Those not drained by the next `work` are lost. Raises LinkError for a link
        that a newer one has replaced.
        """
    def attached(self, link: int) -> tuple[int, int]:
        """The first id and the number of the link's clients, which is 0 until it has joined."""
    def close_batch(self) -> None: ...
    def work(self) -> Stage:
        """Computes up to the next stage. In `storing` it means that the host has stored."""
    def progress(self) -> Progress: ...
    def seal_state(self) -> bytes:
        """In `storing`."""
    def seal_parcels(self, start: int, out: Buffer) -> tuple[int, int]:
        """In `storing`, writes the parcel frames of this server's enrolled clients while they fit.

        Begins at its `start`-th id. Returns the bytes written, 0 at the end, and the next `start`.
        """
    def fold(self, parcels: Buffer) -> bytes:
        """In `ingest`, folds one client's consecutive parcel frames; the first may be folded."""
    def seal_later_epoch(self) -> bytes:
        """On a paced fleet, a trailer that makes the last state this epoch's, or nothing."""
    def member(self, client: int) -> tuple[int, bytes]:
        """In `ingest`, the id's evictions, and the key that its client last gave, or zeros."""
    def evict(self, client: int, evictions: int) -> None:
        """In `ingest`, shuts the client out and sets that count, unless it is as high already."""
    def seal_posts(self, cursor: int, out: Buffer) -> tuple[int, int]:
        """As `seal_parcels`, with the posts of each client that took part."""
    def seal_cells(self, client: int) -> bytes:
        """In `release` or `ingest`, a checkpoint of one of this server's clients."""
    def restore_cells(self, client: int, stored: Buffer) -> str:
        """Before `pin`, takes a client's checkpoint, if any, and its later posts.

        Returns "whole", "damaged", or "incomplete" if they do not end where the state does.
        """
    def tally(self) -> bytes:
        """The last release. Empty before the first, and on all servers but 0."""
    def ecalls(self) -> int:
        """How many have been made, without those of helper threads."""
    def hidden_cpu_seconds(self) -> float:
        """So far, the CPU time of parallel work that is off the critical path of T free cores."""
    def close(self) -> None: ...

# Links that have ended, with why; what their sockets did not take; whether more input waits.
_Leftovers: TypeAlias = tuple[list[tuple[int, str]], list[tuple[int, bytes]], bool]

@final
class ClientSockets:
    """Reads and writes the links that have one client each. See core/host/client_sockets.hpp."""

    def __init__(self, enclave: Enclave, plan: Plan) -> None: ...
    def fileno(self) -> int: ...
    def links_in_a_read(self) -> int: ...
    def add(self, link: int, socket: int, /) -> None: ...
    def watch(self, link: int, held: Buffer, /) -> None: ...
    def remove(self, link: int, /) -> None: ...
    def set_queueing(self, link: int, queueing: bool, /) -> None: ...
    def read(self) -> _Leftovers: ...
    def offer_held(self) -> _Leftovers: ...
    def send_mailboxes(self) -> _Leftovers: ...

def time_bare_sockets(
    sockets: Iterable[int], in_bytes: int, out_bytes: int, sends_first: bool, /
) -> float:
    """See core/bench/bare_sockets.hpp."""

@final
class DeliveryCounts:
    """For mail, over all the swarms of a fleet, sent = delivered + dropped + missing."""

    sent: int
    delivered: int
    dropped: int
    missing: int
    wrong: int
    latency: dict[float, int]  # Of the delivered, by their bucket's upper edge in seconds.

@final
class Workload:
    """What the clients do; see docs/running.md. A load of 0 fills every slot."""

    def __init__(
        self,
        traffic: str,
        seed: int,
        epochs: int,  # Of traffic. Everyone is online in the first.
        load: float = 0,
        online: float = 1,
        session_epochs: int = 1,
        link_clients: int = ...,  # At most; by default all of a home's.
    ) -> None: ...

@final
class Swarm:
    """The simulated clients of some home servers. A link goes by the id of its first client.

    1. Drain and feed each link until `joined`.
    2. Give every other swarm `export_tags` of each home.
    3. Run `setup_epochs` epochs, which grant the tokens, then share `export_tokens` likewise.
    4. Run `epochs` epochs of traffic.

    In each epoch: `begin_epoch`, drain the bundles, and feed the mailboxes until `finished`.
    After it, `reconnect` and join each link that `is_online_next` and was not online in it.
    Calls for different homes may run at once on different threads.
    """

    setup_epochs: int
    def __init__(
        self,
        params: bytes,
        keys: bytes,
        invitations: dict[int, bytes],  # For every link of its homes.
        workload: Workload,
    ) -> None: ...
    def feed(self, link: int, data: Buffer, arrived_seconds: float = 0) -> int: ...
    def drain(self, link: int, out: Buffer) -> int: ...
    def joined(self, link: int) -> bool: ...
    def is_online_next(self, link: int) -> bool: ...
    def reconnect(self, link: int) -> None: ...
    def export_tags(self, home: int) -> bytes: ...
    def import_tags(self, home: int, tags: bytes) -> None: ...
    def export_tokens(self, home: int) -> bytes: ...
    def import_tokens(self, home: int, tokens: bytes) -> None: ...
    def begin_epoch(self, seconds: float = 0) -> None:
        """It takes the messages that were written up to this time, which starts at 0."""
    def finished(self, link: int) -> bool: ...
    def check_release(self, release: bytes) -> None:
        """After the mailboxes. Does nothing unless a tally's window has just ended."""
    def counts(self) -> DeliveryCounts:
        """Since the present epoch began."""
    def queued(self) -> int:
        """The messages that wait at its own clients."""
    def waiting(self) -> int:
        """The posts that its own clients are still due, or their reports in the open window."""

TRAFFIC: tuple[str, ...]

def swarm_bytes(params: bytes, homes: int, workload: Workload) -> int:
    """The memory of a swarm with this many home servers."""

@final
class ManualClients:
    """The clients of one home server, whose plain bundles and mailboxes the caller handles."""

    def __init__(self, params: bytes, keys: bytes, home: int, invitation: bytes) -> None: ...
    def feed(self, data: Buffer) -> int: ...
    def drain(self, out: Buffer) -> int: ...
    def tag(self, offset: int) -> int: ...
    def write(self, offset: int, at: int, data: bytes) -> None:
        """Sets part of a client's next bundle, which is otherwise padding."""
    def set_follows(self, offset: int, table: bytes) -> None:
        """For when the clients next join."""
    def reconnect(self) -> None:
        """Starts to attach on a new link."""
    def begin_epoch(self) -> None: ...
    def set_absent(self, offset: int, absent: bool) -> None:
        """An absent client's bundle is held back."""
    def mailbox(self, offset: int) -> bytes: ...
    def mailboxes(self) -> bytes:
        """Those of all its clients, end to end."""

_Column = tuple[memoryview, oblivious.ColumnType]

class oblivious:  # noqa: N801
    """A submodule: see pyteems.oblivious, and core/oblivious/table.hpp for the routines."""

    class Interrupt(enum.Enum):
        """What a signal handler's exception does to a call."""

        waits = 0
        spoils_arrays = 1
        spoils_copies = 2

    class ColumnType(enum.Enum):
        unsigned_integer = 0
        signed_integer = 1
        floating = 2
        time = 3

    class Aggregate(enum.Enum):
        sum = 0
        count = 1
        min = 2
        max = 3
        first = 4
        last = 5

    @final
    class Primitives:
        """Rows and columns are uint8[count, width], flags a byte each, and positions uint64."""

        def __init__(self, count: int, threads: int, interrupt: oblivious.Interrupt, /) -> None: ...
        def sort_words(self, keys: Buffer, arrays: list[memoryview], /) -> None: ...
        def sort(self, keys: list[_Column], stable: bool, arrays: list[memoryview], /) -> None: ...
        def shuffle(self, rows: Buffer, /) -> None: ...
        def compact(self, rows: Buffer, keep: Buffer, /) -> int: ...
        def expand(self, rows: Buffer, positions: Buffer, /) -> None: ...
        def merge(self, keys: list[_Column], falling: int, rows: Buffer, /) -> bool: ...
        def find_starts(self, keys: list[_Column], starts: Buffer, /) -> None: ...
        def scan(
            self, how: oblivious.Aggregate, values: _Column, starts: Buffer, results: _Column, /
        ) -> None: ...
        def copy_first_rows(self, rows: Buffer, starts: Buffer, /) -> None: ...
        def select(
            self, conditions: list[_Column], rows: Buffer, kept: Buffer, count: Buffer, /
        ) -> None: ...
        def look_up(self, keys: list[_Column], primary: _Column, rows: Buffer, /) -> bool: ...

    @staticmethod
    def time_textbook_sort(log_rows: int, /) -> float:
        """CPU seconds of a plain bitonic sort of 2^log_rows rows of 256 bytes; at 20, this is S."""
    @staticmethod
    def time_copy(log_rows: int, /) -> float:
        """CPU seconds to copy those rows once."""
