"""Engines' numbers without the core: a client needs its fleet's, which the fleet's name covers."""

# The name, the number, and whether it is oblivious. A test holds these to the core's own.
SHIPPED = (
    ("direct", 0, True),
    ("waksman", 1, True),
    ("columnsort", 2, True),
    ("insecure-relay", 3, False),
    ("scatter", 4, True),
)


def number_of_source(sha256: str) -> int:
    """As `number_for` in core/enclave/registry.cpp: FNV-1a, in a range of its own."""
    value = 0x811C9DC5
    for letter in sha256.encode():
        value = (value ^ letter) * 0x01000193 & 0xFFFFFFFF
    return value >> 2 | 0x80000000
