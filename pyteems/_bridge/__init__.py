"""Lets a user chat from stock XMPP clients, as a component of that user's own XMPP server.

`bridge` runs the two links. `roster`, `letters` and `commands` translate between stanzas and
`Client`, which only reads and writes the home: nothing here can reach the fleet.
"""
