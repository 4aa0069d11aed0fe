"""Tells the whole package from the messenger alone, which has no compiled core."""

from importlib.util import find_spec

HAS_CORE = find_spec("pyteems._core") is not None


def needs_core(subject: str) -> str:
    """The message for a command or a name that the messenger alone lacks."""
    return (
        f"{subject} needs the compiled core, and this is the messenger alone. For all of pyteems,"
        " install its binary wheel, or run `pip install .` in its repository (Linux only)"
    )
