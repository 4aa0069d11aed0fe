"""The messenger's client.

Without I/O: layout, session, packets, stream, ratchet, envelope, planning and conversation. On
disk: store, spool, home. `mail_handler` joins the two groups, `runner` joins the handler to the
link, and `client` is the public face.
"""
