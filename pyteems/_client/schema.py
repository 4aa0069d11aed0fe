"""The tables of a home's database. A new home is made by the same steps that upgrade an old one."""

import os
import sqlite3

from pyteems._client.continuity import Continuity
from pyteems._client.conversation import MAX_HELLO_GAP
from pyteems._client.party import DEFAULT_QUOTA_BYTES

PART_BYTES = 16384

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

_VERSION_3 = f"""
ALTER TABLE identity ADD proxy TEXT DEFAULT '';
ALTER TABLE identity ADD spool_key BLOB;
-- So that no id is given again after its letter has been deleted.
ALTER TABLE identity ADD last_letter INT DEFAULT 0;
UPDATE identity SET last_letter = (SELECT coalesce(max(number), 0) FROM letters);
ALTER TABLE conversations ADD removed INT DEFAULT 0;
ALTER TABLE conversations ADD verified INT DEFAULT 0;
ALTER TABLE conversations ADD lifetime INT DEFAULT 0;
ALTER TABLE conversations ADD note TEXT DEFAULT '';
ALTER TABLE conversations ADD note_is_next INT DEFAULT 0;
ALTER TABLE requests ADD note TEXT DEFAULT '';
ALTER TABLE letters ADD lifetime INT DEFAULT 0;
ALTER TABLE letters ADD expires REAL;
ALTER TABLE letters ADD is_control INT DEFAULT 0;
-- Still to be sent, but not to be listed.
ALTER TABLE letters ADD hidden INT DEFAULT 0;
-- The last state of an outgoing letter, if that is not 'delivered'.
ALTER TABLE letters ADD fate TEXT;
-- The conversation that its download's folder is named after, if it has moved to another.
ALTER TABLE letters ADD folder INT;
CREATE INDEX letters_by_expiry ON letters (expires) WHERE expires IS NOT NULL;
CREATE TABLE forgotten (
    number INTEGER PRIMARY KEY, conversation INT, uid BLOB, UNIQUE (conversation, uid)
);
-- The envelopes of undelivered letters. SQLite reads and writes a row only as a whole.
CREATE TABLE parts (letter INT, start INT, data BLOB, UNIQUE (letter, start));
CREATE TRIGGER sent AFTER DELETE ON undelivered
    BEGIN DELETE FROM parts WHERE letter = old.letter; END;
INSERT INTO parts WITH RECURSIVE starts (start) AS (
    VALUES (0) UNION SELECT start + {PART_BYTES} FROM starts WHERE start <= 1048576
) SELECT letter, start, substr(envelope, start + 1, {PART_BYTES}) FROM undelivered, starts
    WHERE start < length(envelope);
ALTER TABLE undelivered ADD length INT;
ALTER TABLE undelivered ADD is_file INT;
ALTER TABLE undelivered ADD track INT DEFAULT 0;
ALTER TABLE undelivered ADD cancelled INT DEFAULT 0;
UPDATE undelivered SET length = length(envelope), envelope = NULL,
    is_file = (SELECT file_name != '' FROM letters WHERE number = letter);
ALTER TABLE pieces ADD stream INT DEFAULT 0;
ALTER TABLE pieces ADD track INT DEFAULT 0;
ALTER TABLE pieces ADD is_control INT DEFAULT 0;
ALTER TABLE pieces ADD lifetime INT DEFAULT 0;
DROP INDEX pieces_by_conversation;
CREATE INDEX pieces_by_track ON pieces (conversation, stream, track, number);
"""

_VERSION_4 = """
ALTER TABLE identity ADD turn INT DEFAULT 0;
ALTER TABLE identity ADD rewinding INT DEFAULT 0;
ALTER TABLE identity ADD reposted_at REAL DEFAULT 0;
-- The fleet's earlier incarnations that this user took part in.
CREATE TABLE incarnations (name BLOB PRIMARY KEY, last_epoch INT);
-- One that is paused has no place.
CREATE TABLE follows (
    number INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT, tag INT, place INT UNIQUE,
    key BLOB, cursor INT, ranges TEXT, UNIQUE (owner, tag)
);
-- What this user's cells hold, or are about to. `serial` is the owner's to use.
CREATE TABLE posts (
    number INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT, tag INT, serial INT, cell INT UNIQUE,
    pinned INT, once INT, state TEXT DEFAULT 'queued', epoch INT DEFAULT 0,
    repost_at REAL DEFAULT 0, key BLOB, attributes TEXT, lifetime INT, body BLOB
);
CREATE INDEX posts_by_state ON posts (state);
CREATE INDEX posts_by_pin ON posts (pinned);
CREATE INDEX posts_by_tag ON posts (owner, tag, serial);
"""

_VERSION_5 = """
ALTER TABLE identity ADD budget_epsilon REAL DEFAULT 4;
ALTER TABLE identity ADD budget_delta REAL DEFAULT 1e-5;
-- For the tally. One that has left has a time and an epoch in place of its row.
CREATE TABLE reports (
    number INTEGER PRIMARY KEY, fleet BLOB, epsilon REAL, delta REAL,
    row BLOB, state TEXT DEFAULT 'queued', time REAL, epoch INT
);
"""

# The fields of `Pair` and `GroupParty` that `Conversation` lacks.
_BOARD_COLUMNS = {
    "BLOB": "hellos verify_key waiting_hello ephemeral own_offer peer_offer posting posting_secret "
    "reading reading_secret group_id",
    "INT": "has_met switches peer_switches is_hello_due is_heard written written_crc floor owner "
    "added_in",
    "REAL": "hello_time",
    "TEXT": "standing",
}
_VERSION_6 = "".join(
    f"ALTER TABLE conversations ADD {name} {kind};\n"
    for kind, names in _BOARD_COLUMNS.items()
    for name in names.split()
)
_VERSION_6 += """
ALTER TABLE conversations ADD kind TEXT DEFAULT 'token';
CREATE INDEX conversations_by_owner ON conversations (owner);
ALTER TABLE identity ADD address_renewals INT DEFAULT 0;
-- In a group: the writer's contact if it is one, and what the group calls it.
ALTER TABLE letters ADD writer INT;
ALTER TABLE letters ADD alias TEXT;
ALTER TABLE undelivered ADD label INT;
-- Of the key that signs an anonymous letter.
ALTER TABLE undelivered ADD seed BLOB;
CREATE TABLE members (conversation INT, contact INT, joined INT, UNIQUE (conversation, contact));
CREATE TABLE labels (
    number INTEGER PRIMARY KEY AUTOINCREMENT, conversation INT, generation INT,
    posting BLOB, reading BLOB, secret BLOB, box_key BLOB, departed BLOB, began INT, ended INT,
    is_drained INT, needs_rereading INT, written INT, roster BLOB
);
CREATE INDEX labels_by_conversation ON labels (conversation);
CREATE TABLE streams (
    number INTEGER PRIMARY KEY AUTOINCREMENT, label INT, writer BLOB, due INT, floor INT,
    UNIQUE (label, writer)
);
-- Posts that have come before their turn.
CREATE TABLE early (
    conversation INT, stream INT, serial INT, data BLOB, UNIQUE (conversation, stream, serial)
);
-- Cells whose posts were released, oldest first.
CREATE TABLE vacated (number INTEGER PRIMARY KEY, cell INT UNIQUE, owner TEXT, tag INT);
CREATE INDEX vacated_by_tag ON vacated (owner, tag);
"""

_VERSION_7 = """
-- Messages with parts that have no cell yet. `sender` tells one open client's from another's.
CREATE TABLE topic_outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, sender INT, label BLOB, attributes TEXT,
    lifetime INT, cells INT, once INT, ordered INT
);
CREATE INDEX topic_outbox_by_label ON topic_outbox (label, number);
CREATE TABLE topic_unposted (number INTEGER PRIMARY KEY, message INT, body BLOB);
CREATE INDEX topic_unposted_by_message ON topic_unposted (message, number);
-- Messages of which a part may not have been posted.
CREATE TABLE topic_doubts (message INTEGER PRIMARY KEY, sender INT);
-- `expires` is the epoch from which the post counts as gone. It is set when that is settled.
CREATE TABLE topic_cells (post INTEGER PRIMARY KEY, label BLOB, is_question INT, expires INT);
CREATE TABLE subscriptions (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB UNIQUE, label BLOB, wanted_until REAL,
    is_for_answer INT
);
CREATE TABLE topic_parts (
    number INTEGER PRIMARY KEY, subscription INT, message BLOB, parts INT, place INT, data BLOB,
    UNIQUE (subscription, message, parts, place)
);
CREATE INDEX topic_parts_by_age ON topic_parts (subscription, number);
-- One that has been read keeps only its id, so that a repeat is known.
CREATE TABLE topic_inbox (
    number INTEGER PRIMARY KEY, subscription INT, message BLOB, epoch INT, sealed BLOB,
    UNIQUE (subscription, message)
);
CREATE INDEX topic_inbox_by_age ON topic_inbox (subscription, number);
CREATE INDEX topic_inbox_unread ON topic_inbox (subscription, number) WHERE sealed IS NOT NULL;
"""

_SCRIPTS = (_VERSION_1, _VERSION_2, _VERSION_3, _VERSION_4, _VERSION_5, _VERSION_6, _VERSION_7)
VERSION = len(_SCRIPTS)


def upgrade(db: sqlite3.Connection) -> None:
    """Within the caller's transaction, which `executescript` would end."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    for script in _SCRIPTS[version:]:
        for statement in script.split(";\n"):
            db.execute(statement)
    fresh = Continuity.fresh()
    query = "UPDATE identity SET chain = ?, chain_key = ? WHERE chain IS NULL"
    db.execute(query, (fresh.chain, fresh.chain_key))
    db.execute("UPDATE identity SET spool_key = ? WHERE spool_key IS NULL", (os.urandom(32),))
    db.execute(f"PRAGMA user_version = {VERSION}")
