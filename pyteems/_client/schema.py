"""The tables of a home's database."""

VERSION = 1

TABLES = """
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
