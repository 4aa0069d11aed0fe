"""The messenger's client, written from docs/protocol.md and docs/end-to-end.md.

The wire: layout, session, connection, link. End to end: packets, stream, ratchet, letters,
conversation. On disk: store, spool, home. `clerk` joins the last two groups, `runner` joins the
clerk to the link, and `client` is the public face.
"""
