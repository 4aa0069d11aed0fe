"""What the user's SSH configuration says about a name, as `ssh -G` works it out."""

import hashlib
import os
import pwd
import re
import shlex
import socket
import subprocess
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from pyteems._errors import InputError

_SSH_PORT = 22
_MAX_JUMPS = 8
_WITH_PORT = re.compile(r"(.+@)?[^:@/]+:[0-9]+")
_BRACKETED = re.compile(r"(?:ssh://)?(.+@)?\[(.+)\](?::([0-9]+))?/?")


def openssh(*command: str) -> "subprocess.CompletedProcess[str]":
    """Runs one of OpenSSH's programs in a way that contacts no host."""
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise InputError(f"--hosts needs {command[0]}; install openssh-client") from None


def _arguments_for(name: str) -> list[str]:
    if bracketed := _BRACKETED.fullmatch(name):  # Older versions refuse IPv6 in a URI.
        user, address, port = bracketed.groups("")
        return [*(["-p", port] if port else []), user + address]
    return [f"ssh://{name}" if _WITH_PORT.fullmatch(name) else name]


class Target:
    """One SSH server on the way to a host."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._arguments = _arguments_for(name)
        *flags, destination = self._arguments
        answer = openssh("ssh", "-G", "-T", *flags, "--", destination)
        if answer.returncode:
            cause = answer.stderr.strip().partition("\n")[0].strip()
            if not cause or cause.startswith("usage:"):
                cause = "it is not of the form [user@]host[:port]"
            raise InputError(
                f"ssh does not accept {name!r} ({cause}); correct the name or your SSH config"
            )
        self._options: dict[str, list[str]] = defaultdict(list)
        for line in answer.stdout.splitlines():
            key, _, value = line.partition(" ")
            self._options[key].append(value)
        self.hostname = self._options["hostname"][0]
        self.port = int(self._options["port"][0])
        self.user = self._options["user"][0]

    def command(self, *words: str) -> str:
        """One of OpenSSH's programs applied to this server, as advice to the user."""
        return shlex.join([*words, *self._arguments])

    def option(self, key: str) -> str | None:
        return next((value for value in self._options[key] if value != "none"), None)

    @property
    def known_as(self) -> str:
        """Its name in known_hosts."""
        plain = self.hostname if self.port == _SSH_PORT else f"[{self.hostname}]:{self.port}"
        return self.option("hostkeyalias") or plain

    @property
    def known_hosts_files(self) -> list[Path]:
        lists = self._options["userknownhostsfile"] + self._options["globalknownhostsfile"]
        # ssh joins these with spaces, and does not quote a space inside one.
        return [self._path(file) for each in lists for file in re.split(" (?=[/~])", each)]

    @property
    def agent_socket(self) -> Path | None:
        (setting,) = self._options["identityagent"] or ["SSH_AUTH_SOCK"]
        if variable := re.fullmatch(r"(SSH_AUTH_SOCK)|\$(\w+)", setting):
            path = os.environ.get(variable[1] or variable[2])
            return Path(path) if path else None
        return None if setting == "none" else self._path(setting)

    @property
    def proxy_command(self) -> str | None:
        command = self.option("proxycommand")
        return command and self._expand(command, shlex.quote)

    def files(self, key: str) -> list[Path]:
        return [self._path(file) for file in self._options[key] if file != "none"]

    def route(self) -> list["Target"]:
        """The jump hosts in order, and then this one. Only the first may have jumps of its own."""
        route = [self]
        while jumps := route[0].option("proxyjump"):
            route[:0] = map(Target, self._expand(jumps).split(","))
            if len(route) > _MAX_JUMPS + 1:
                raise InputError(
                    f"the way to {self.name} has over {_MAX_JUMPS} jumps; "
                    "remove the ProxyJump loop from your SSH config"
                )
        return route

    def _path(self, text: str) -> Path:
        # For ssh, ~ is the account's home whatever $HOME says.
        return Path(self._expand(os.path.expandvars(re.sub("^~/", "%d/", text))))

    def _expand(self, text: str, quote: Callable[[str], str] = str) -> str:
        account = pwd.getpwuid(os.getuid())
        tokens = {
            "%": "%",
            "d": account.pw_dir,
            "h": self.hostname,
            "i": str(account.pw_uid),
            "k": self.option("hostkeyalias") or self.hostname,
            "L": socket.gethostname().partition(".")[0],
            "l": socket.gethostname(),
            "n": self.option("host") or self.name,
            "p": str(self.port),
            "r": self.user,
            "u": account.pw_name,
        }
        tokens["C"] = hashlib.sha1("".join(map(tokens.__getitem__, "lhpr")).encode()).hexdigest()
        return re.sub("%(.)", lambda token: quote(tokens.get(token[1], token[0])), text)
