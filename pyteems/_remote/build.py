"""The build that is running now, packed for other hosts."""

import io
import os
import re
import subprocess
import zipfile
from functools import cached_property
from pathlib import Path

from pyteems._remote import bootstrap

PACKAGE = Path(__file__).parents[1]
# The parts of glibc work only with their own loader, and SGX's runtime only with its platform.
_HOSTS_OWN = re.compile(r"ld-|lib(c|m|mvec|dl|rt|pthread|util|resolv)\.so|libsgx_(?!.*_sim)")


class Build:
    def __init__(self) -> None:
        self.name = bootstrap.digest(PACKAGE)
        self.sources = bootstrap.digest(PACKAGE, "*.py")
        self.interpreter = bootstrap.interpreter()

    @cached_property
    def archive(self) -> bytes:
        """A zip of every file in the package, and of the shared libraries that it links to."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            for file in bootstrap.package_files(PACKAGE):
                archive.write(file, file.relative_to(PACKAGE.parent))
            for name, library in _libraries().items():
                archive.write(library, f"{bootstrap.LIBRARIES}/{name}")
        return packed.getvalue()


def _libraries() -> dict[str, Path]:
    binaries = bootstrap.package_files(PACKAGE, "*.so")
    listing = os.fsdecode(subprocess.run(["ldd", *binaries], capture_output=True).stdout)
    linked = re.findall(r"^\s*([^/\s]+) => (/.*) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in linked if not _HOSTS_OWN.match(name)}
