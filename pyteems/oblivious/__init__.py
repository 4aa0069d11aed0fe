"""Oblivious routines on numpy arrays, made of the networks that the enclave uses.

Their branches and memory addresses depend on the arrays' shapes and types, and on nothing else
but what each says that it reveals. A call releases the GIL, and refuses a bad argument with
ValueError before it changes anything. Ctrl-C stops a long call, and leaves its arguments whole.
"""

from pyteems._installation import HAS_CORE, needs_core

if not HAS_CORE:
    raise ImportError(needs_core("pyteems.oblivious"))

from pyteems.oblivious._in_place import compact, expand, shuffle, sort
from pyteems.oblivious._tables import Padded, group_by, join, merge, scan, select

__all__ = [
    "Padded",
    "compact",
    "expand",
    "group_by",
    "join",
    "merge",
    "scan",
    "select",
    "shuffle",
    "sort",
]
