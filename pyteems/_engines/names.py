"""In `Params`, an engine from a file is `mine.cpp@<its SHA-256>`, so that an edit makes another."""

import re

SUFFIXES = (".cpp", ".cc", ".cxx")
# Safe in a C++ string, a command, a terminal and a spreadsheet.
FILE_NAME = re.compile(r"\w[\w .+()-]{0,63}\.(?i:cpp|cc|cxx)")
NAME_RULE = "an engine's name is a letter or digit, then up to 63 of those, spaces and _.+()-"
PINNED = re.compile(rf"{FILE_NAME.pattern}@[0-9a-f]{{64}}")


def is_file_name(text: str) -> bool:
    return text.lower().endswith(SUFFIXES)


def name_of(engine: str) -> str:
    """What results call it."""
    return engine.partition("@")[0]


def sha256_of(engine: str) -> str:
    """Its source's hash, or nothing for one of ours."""
    return engine.partition("@")[2]
