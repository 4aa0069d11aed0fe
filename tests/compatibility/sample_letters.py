"""What Alice and Bob wrote in the samples, named for where each letter was when all stopped."""

HISTORY = {"alice": "Grüße, Bob 👋", "bob": "Hello, Alice"}  # Delivered, as is the file.
FILE = ("notes.bin", bytes(range(256)))
SPOOLED = "saved in Bob's spool"
FOLDED = "in a folded parcel"
WAITING = "in a plain parcel"
LONG = " ".join(f"half sent {number}" for number in range(100))
QUEUED = {"alice": "still queued by Alice", "bob": "still queued by Bob"}
