"""Writes the file that a new engine starts from."""

import shlex
from pathlib import Path

from pyteems._engines.names import FILE_NAME, NAME_RULE, is_file_name
from pyteems._errors import InputError

_TEMPLATE = Path(__file__).with_name("template.cpp")


def write_template(name: Path) -> Path:
    """Adds `.cpp` if the name lacks it, and overwrites nothing. Returns the file's path."""
    path = name if is_file_name(name.name) else Path(f"{name}.cpp")
    if not FILE_NAME.fullmatch(path.name):
        raise InputError(f"{name} cannot be used: {NAME_RULE}")
    text = _TEMPLATE.read_text().replace('"NAME"', f'"{path.stem}"')
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text.replace("engine NAME.cpp", f"engine {shlex.quote(path.name)}"))
    except FileExistsError:
        raise InputError(f"{path} exists already; choose another name") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return path
