"""The tables of a home's database. A new home is made by the same steps that upgrade an old one."""

import sqlite3

from pyteems._client.continuity import Continuity
from pyteems._client.conversation import DEFAULT_QUOTA_BYTES, MAX_HELLO_GAP

VERSION = 2

_VERSION_1 = """
CREATE TABLE identity (
    manifest TEXT, insecure INT, private_key BLOB, client INT, secret BLOB, tag INT,
    epoch INT  -- All mail up to here is processed. 0 while the enrolment is provisional.
);
CREATE TABLE conversations (
    number INTEGER PRIMARY KEY, name TEXT UNIQUE, address BLOB UNIQUE,
    write_key BLOB, read_key BLOB, lane INT, blocked INT, generation INT,
    granted BLOB, passed_on BLOB, refusals INT, held BLOB, held_failed INT,
    served_epoch INT, hello_epoch INT, hello_gap INT,
    acked INT, committed INT, committed_epoch INT, unacked BLOB,
    received INT, reported INT, partial BLOB,
    account TEXT, own_keys BLOB, peer_keys BLOB, begun TEXT, joined TEXT
);
CREATE TABLE requests (
    client INTEGER PRIMARY KEY, address BLOB, body BLOB, epoch INT, blocked INT DEFAULT 0
);
CREATE TABLE letters (
    number INTEGER PRIMARY KEY, conversation INT, outgoing INT, uid BLOB, time REAL,
    text BLOB, file_name TEXT, size INT,
    UNIQUE (conversation, outgoing, uid)
);
CREATE INDEX letters_by_conversation ON letters (conversation, number);
-- Outgoing letters until they are delivered. `ends_at` is set once all is in the stream.
CREATE TABLE undelivered (
    letter INTEGER PRIMARY KEY, conversation INT, taken INT DEFAULT 0, ends_at INT, envelope BLOB
);
CREATE INDEX undelivered_by_conversation ON undelivered (conversation, ends_at, letter);
-- The envelope that is arriving from each contact. `missing` counts its bytes after this piece.
CREATE TABLE pieces (number INTEGER PRIMARY KEY, conversation INT, missing INT, piece BLOB);
CREATE INDEX pieces_by_conversation ON pieces (conversation, number);
"""

_VERSION_2 = f"""
ALTER TABLE identity ADD chain INT;
ALTER TABLE identity ADD chain_key BLOB;
ALTER TABLE identity ADD step INT DEFAULT 1;
ALTER TABLE identity ADD incarnation BLOB DEFAULT x'{bytes(16).hex()}';
ALTER TABLE identity ADD incarnation_epoch INT DEFAULT 0;
ALTER TABLE identity ADD oldest_epoch INT DEFAULT 0;
ALTER TABLE identity ADD period_ms INT DEFAULT 0;
ALTER TABLE identity ADD upgraded INT DEFAULT 0;
ALTER TABLE identity ADD halted INT DEFAULT 0;
ALTER TABLE conversations ADD heard_epoch INT DEFAULT 0;
ALTER TABLE conversations ADD allowance INT;
ALTER TABLE conversations ADD peer_upgraded INT DEFAULT 0;
ALTER TABLE conversations ADD peer_identity BLOB;
ALTER TABLE conversations ADD stored_bytes INT DEFAULT 0;
ALTER TABLE conversations ADD quota_bytes INT DEFAULT {DEFAULT_QUOTA_BYTES};
ALTER TABLE conversations ADD acked_crc INT DEFAULT 0;
ALTER TABLE conversations ADD received_crc INT;
UPDATE conversations SET allowance = min(acked + length(unacked) - committed, 64),
    peer_identity = CAST(coalesce(substr(peer_keys, 1, 32), '') AS BLOB),
    hello_gap = CASE WHEN passed_on = zeroblob(32) THEN hello_gap ELSE {MAX_HELLO_GAP} END;
-- Bytes that have been in a stream before.
ALTER TABLE undelivered ADD repeated INT DEFAULT 0;
-- This user's included bundles. Contacts' turns come round with them.
CREATE TABLE included (phase INTEGER PRIMARY KEY, bundles INT);
-- Received files that could not be written to the download folder.
CREATE TABLE unsaved (letter INTEGER PRIMARY KEY, content BLOB);
-- Only the newest of a kind is kept for each conversation, 0 standing for none.
CREATE TABLE notices (
    number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, conversation INT, time REAL, text TEXT,
    UNIQUE (kind, conversation)
);
"""


def upgrade(db: sqlite3.Connection) -> None:
    """Within the caller's transaction, which `executescript` would end."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    for script in (_VERSION_1, _VERSION_2)[version:]:
        for statement in script.split(";\n"):
            db.execute(statement)
    fresh = Continuity.fresh()
    query = "UPDATE identity SET chain = ?, chain_key = ? WHERE chain IS NULL"
    db.execute(query, (fresh.chain, fresh.chain_key))
    db.execute(f"PRAGMA user_version = {VERSION}")
