"""The registry of engines and channels, and engines that are compiled from a user's file."""

from pyteems._engines.compiler import library, source
from pyteems._engines.names import is_file_name, name_of, sha256_of
from pyteems._engines.registry import (
    Engine,
    adopt,
    channels,
    engines,
    find,
    for_service,
    is_built_in,
    number_of,
    pin,
    portable_library,
)

__all__ = [
    "Engine",
    "adopt",
    "channels",
    "engines",
    "find",
    "for_service",
    "is_built_in",
    "is_file_name",
    "library",
    "name_of",
    "number_of",
    "pin",
    "portable_library",
    "sha256_of",
    "source",
]
