"""Finds or unpacks a build on a host. This file's text is sent there and run.

So it imports nothing of pyteems, and it keeps to Python 3.6 to be able to say that that is too old.
An order in one line of JSON follows it on standard input, and then the archive if there is one.
"""

import hashlib
import importlib.util
import io
import ipaddress
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

ANSWER = "pyteems answers "
LIBRARIES = "lib"
_PIECE_BYTES = 2**18


def package_files(package: Path, pattern: str = "*") -> "list[Path]":
    found = package.rglob(pattern)
    return sorted(path for path in found if path.is_file() and "__pycache__" not in path.parts)


def digest(package: Path, pattern: str = "*") -> str:
    total = hashlib.sha256()
    for path in package_files(package, pattern):
        total.update(os.fsencode(path.relative_to(package)) + b"\0")
        total.update(hashlib.sha256(path.read_bytes()).digest())
    return total.hexdigest()[:16]


def interpreter() -> str:
    """What an extension module is built for, such as cpython-311-x86_64-linux-gnu."""
    return str(sysconfig.get_config_var("EXT_SUFFIX")).split(".")[1]


def address_towards(peer: str) -> str:
    """This machine's address on the way to `peer`. Empty if there is no route."""
    try:
        with socket.socket(
            socket.AF_INET6 if ":" in peer else socket.AF_INET, socket.SOCK_DGRAM
        ) as trial:
            trial.connect((peer, 1))  # Chooses a route, and sends nothing.
            return str(trial.getsockname()[0])
    except OSError:
        return ""


def _resolve(name: str) -> str:
    try:
        found = socket.getaddrinfo(name, 0, type=socket.SOCK_STREAM)
        addresses = [socket.getnameinfo(each[4], socket.NI_NUMERICHOST)[0] for each in found]
    except (OSError, UnicodeError):
        return ""
    return min(addresses, key=lambda address: ipaddress.ip_address(address).is_loopback)


def _addresses(named: "str | None", peer: str) -> "dict[str, str]":
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return {
        "ssh_address": "".join(os.environ.get("SSH_CONNECTION", "").split()[2:3]),
        "named_address": _resolve(named) if named else "",
        "routed_address": peer and address_towards(peer),
        "network": f"{boot} {Path('/proc/self/ns/net').stat().st_ino}",
    }


def _is_installed(build: Path) -> bool:
    ours = build.is_dir() and build.stat().st_uid == os.getuid()
    return ours and digest(build / "pyteems") == build.name


def _python_for(build: Path) -> "list[str]":
    """The command that starts Python with this build on its path."""
    libraries = filter(None, [str(build / LIBRARIES), os.environ.get("LD_LIBRARY_PATH")])
    settings = [f"PYTHONPATH={build}", f"LD_LIBRARY_PATH={os.pathsep.join(libraries)}"]
    # env would take a Python whose path has an equals sign for one more setting.
    return ["env", *settings, "sh", "-c", 'exec "$0" "$@"', sys.executable]


def _own_sources() -> "str | None":
    spec = importlib.util.find_spec("pyteems")
    return digest(Path(spec.origin).parent, "*.py") if spec and spec.origin else None


def _receive(size: int) -> io.BytesIO:
    archive = io.BytesIO()
    while archive.tell() < size:
        if not archive.write(sys.stdin.buffer.read(min(_PIECE_BYTES, size - archive.tell()))):
            sys.exit("the upload broke off")
        print(flush=True)  # A slow upload is not a silent host.
    return archive


def _load_error(build: Path) -> str:
    trial = [*_python_for(build), "-P", "-c", "import pyteems._core, pyteems._fleet.supervisor"]
    try:
        subprocess.check_output(trial, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
    except subprocess.CalledProcessError as error:
        return str(error.output.decode(errors="replace").strip().rpartition("\n")[2] or error)
    return ""


def _unpack(archive: io.BytesIO, build: Path) -> str:
    """Returns why the build cannot be loaded here, if it cannot."""
    build.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".unpacking-", dir=build.parent))
    try:
        with zipfile.ZipFile(archive) as files:
            libraries = [name for name in files.namelist() if name.startswith(f"{LIBRARIES}/")]
            files.extractall(draft, set(files.namelist()).difference(libraries))
            # The host's own libraries come first, because they get its security updates.
            if _load_error(draft):
                files.extractall(draft, libraries)
                error = _load_error(draft)
                if error:
                    return error
        _publish(draft, build)
        return ""
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _publish(draft: Path, build: Path) -> None:
    """Hosts that share a home all do this at once, and any of them may win."""
    if build.exists() and not _is_installed(build):
        shutil.rmtree(build, ignore_errors=True)
    try:
        draft.rename(build)
    except OSError:
        if not _is_installed(build):
            raise


def main() -> None:
    order = json.loads(sys.stdin.buffer.readline())
    build = Path(order["folder"], order["build"]).expanduser().absolute()
    answer: dict[str, object] = {"interpreter": interpreter(), "folder": str(build)}
    try:
        if order["archive_bytes"]:
            answer["load_error"] = _unpack(_receive(order["archive_bytes"]), build)
        if interpreter() == order["interpreter"] and _is_installed(build):
            answer["python"] = _python_for(build)
        elif order["sources"] and _own_sources() == order["sources"]:
            answer.update(python=[sys.executable], folder=None)
    except OSError as error:
        answer["folder_error"] = error.strerror
    if sys.platform == "linux":  # The controller refuses any other for its interpreter.
        answer.update(_addresses(order["address"], order["peer"]))
    # One write, so that no background job of a login script prints into the middle of it.
    os.write(1, f"\n{ANSWER}{json.dumps(answer)}\n".encode())


if __name__ == "__main__":
    main()
