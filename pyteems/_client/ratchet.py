"""Olm's double ratchet, from vodozemac, over the records of a stream.

The stream hands over each record once and in order, so no message key is ever skipped or kept.
"""

from dataclasses import dataclass

from vodozemac import Account, AnyOlmMessage, Curve25519PublicKey, Session

_KEYS, _BEGUN_BY_WRITER, _BEGUN_BY_READER = 0, 1, 2
_KEY_BYTES = 32
# vodozemac only exports encrypted state. The home folder's permissions are what protects it.
_PICKLE_KEY = bytes(32)


@dataclass
class Ratchet:
    """Either side may begin a session, so that neither has to wait for the other."""

    account: str
    own_keys: bytes  # An identity key and a one-time key, both for this conversation alone.
    peer_keys: bytes = b""
    begun: str = ""
    joined: str = ""

    @classmethod
    def fresh(cls) -> "Ratchet":
        account = Account()
        account.generate_one_time_keys(1)
        (one_time_key,) = account.one_time_keys.values()
        account.mark_keys_as_published()
        keys = account.curve25519_key.to_bytes() + one_time_key.to_bytes()
        return cls(account.pickle(_PICKLE_KEY), keys)

    @property
    def peer_identity(self) -> bytes:
        return self.peer_keys[:_KEY_BYTES]

    def keys_record(self) -> bytes:
        return bytes([_KEYS]) + self.own_keys

    def encrypt(self, plain: bytes, leads: bool) -> bytes:
        """Where both have begun a session, both go on with that of the side that `leads`.

        Raises ValueError if the peer's keys are unusable.
        """
        use_joined = self.joined and not (leads and self.begun)
        if pickled := self.joined if use_joined else self.begun:
            session = Session.from_pickle(pickled, _PICKLE_KEY)
        else:
            account = Account.from_pickle(self.account, _PICKLE_KEY)
            session = account.create_outbound_session(*self._peer())
        olm_type, sealed = session.encrypt(plain).to_parts()
        if use_joined:
            self.joined = session.pickle(_PICKLE_KEY)
        else:
            self.begun = session.pickle(_PICKLE_KEY)
        return bytes([_BEGUN_BY_READER if use_joined else _BEGUN_BY_WRITER, olm_type]) + sealed

    def read(self, record: bytes) -> bytes | None:
        """The plain text, or None for a record of keys. Raises ValueError for a bad record."""
        kind, *_ = record[:1]
        if kind == _KEYS and len(record) == 1 + 2 * _KEY_BYTES:
            self.peer_keys = record[1:]
            return None
        _, olm_type = record[:2]
        message = AnyOlmMessage.from_parts(olm_type, record[2:])
        if kind == _BEGUN_BY_READER:
            self.begun, plain = _decrypt(self.begun, message)
        elif kind != _BEGUN_BY_WRITER:
            raise ValueError("unknown kind of record")
        elif self.joined:
            self.joined, plain = _decrypt(self.joined, message)
        else:
            plain = self._join(message)
        return plain

    def _join(self, message: AnyOlmMessage) -> bytes:
        first = message.to_pre_key()
        if first is None:
            raise ValueError("a session must begin with a pre-key message")
        account = Account.from_pickle(self.account, _PICKLE_KEY)
        session, plain = account.create_inbound_session(self._peer()[0], first)
        self.account = account.pickle(_PICKLE_KEY)  # Now without the one-time key.
        self.joined = session.pickle(_PICKLE_KEY)
        return plain

    def _peer(self) -> tuple[Curve25519PublicKey, Curve25519PublicKey]:
        identity, one_time = self.peer_keys[:_KEY_BYTES], self.peer_keys[_KEY_BYTES:]
        return Curve25519PublicKey.from_bytes(identity), Curve25519PublicKey.from_bytes(one_time)


def _decrypt(pickled: str, message: AnyOlmMessage) -> tuple[str, bytes]:
    session = Session.from_pickle(pickled, _PICKLE_KEY)
    plain = session.decrypt(message)
    return session.pickle(_PICKLE_KEY), plain
