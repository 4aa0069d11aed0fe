"""Small machines made of Linux namespaces, on a network that leads nowhere else.

The namespaces have no names, so any number of networks can exist at once. Each machine has its own
processes, host name, accounts and hosts file, and it all ends when the test process does.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import psutil

import pyteems

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ETC = Path("/etc")
USER, USER_ID = "tester", 61000
_KINDS = ("--net", "--mount", "--uts", "--pid")


def why_impossible(*programs):
    """Why this machine cannot run such a network with these programs, if it cannot."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    needed = ("unshare", "nsenter", "ip", "nft", *programs)
    if missing := [name for name in needed if not shutil.which(name, path=SYSTEM_PATH)]:
        return f"{', '.join(missing)} not installed; `make test` installs them as root"
    trial = subprocess.run(["unshare", *_KINDS, "--fork", "--mount-proc", "true"], stderr=PIPE)
    return f"no namespaces here: {trial.stderr.decode().strip()}" if trial.returncode else None


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.1)
    return value


class Machine:
    def __init__(self, name, address, folder):
        self.name, self.address, self.folder = name, address, folder
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.env = {"PATH": SYSTEM_PATH, "HOME": str(self.home), "LANG": "C.UTF-8"}
        self._started = []
        # The shell reaps orphans, and the kernel kills every process here when it ends.
        self._holder = subprocess.Popen(
            ["unshare", *_KINDS, "--fork", "--mount-proc", "sh", "-c", "echo; cat; :"],
            stdin=PIPE,
            stdout=PIPE,
        )
        self._holder.stdout.readline()
        (init,) = psutil.Process(self._holder.pid).children()
        self.pid = init.pid

    def start(self, *command, env=None, **options):
        enter = ["nsenter", f"--target={self.pid}", *_KINDS, "env", f"--chdir={self.home}"]
        process = subprocess.Popen(
            [*enter, *map(str, command)],
            env=self.env | (env or {}),
            text=True,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, "stdout": PIPE, "stderr": PIPE} | options,
        )
        self._started.append(process)
        return process

    def serve(self, *command):
        with (self.folder / f"{Path(command[0]).name}.log").open("a") as log:
            return self.start(*command, stdout=log, stderr=log)

    def run(self, *command, check=True, **options):
        process = self.start(*command, **options)
        output, errors = process.communicate(timeout=240)
        assert not (check and process.returncode), errors
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def listeners(self):
        return [line.split()[3] for line in self.run("ss", "-Hltn").stdout.splitlines()]

    def processes(self):
        own = Path(f"/proc/{self.pid}/ns/pid").readlink()
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == own:
                    found.append((process, process.name(), process.cmdline()))
        return found

    def fleet_processes(self):
        """By name, the supervisor and all that it forked."""
        module = "pyteems._fleet.supervisor"
        return {name: process for process, name, words in self.processes() if module in words}

    def filter_input(self, rule):
        chain = f"chain input {{ type filter hook input priority 0; {rule}; }}"
        self.run("nft", f"table inet faults {{ {chain}; }}")

    def unfilter(self):
        self.run("nft", "flush ruleset")

    def close(self):
        self._holder.communicate()
        for process in self._started:
            process.communicate()


class Network:
    """A controller, and hosts on its bridge. Root's home there is a temporary folder."""

    def __init__(self, *host_names):
        self.folder = Path(tempfile.mkdtemp(prefix="teems-testbed-"))
        self.folder.chmod(0o755)
        self.machines = [
            Machine(name, f"10.77.0.{number}", self.folder / name)
            for number, name in enumerate(("controller", *host_names), 1)
        ]
        self.controller, *hosts = self.machines
        self.hosts = {host.name: host for host in hosts}
        self.controller.env["PYTHONPATH"] = str(Path(pyteems.__file__).parents[1])
        for machine in self.machines:
            self._give_identity(machine)
        self._configure(self.controller, "lan", "ip link add lan type bridge")
        for host in hosts:
            self._plug_in(host)
            self._configure(host, "eth0")

    def teems(self, *arguments, **options):
        return self.controller.run(sys.executable, "-m", "pyteems", *arguments, **options)

    def start_teems(self, *arguments):
        """Returns the process whose pipes and status are the command's, and the command itself."""
        entered = self.controller.start(sys.executable, "-m", "pyteems", *arguments)
        (command,) = wait_until(psutil.Process(entered.pid).children)
        return entered, command

    def python(self, code, **options):
        return self.controller.run(sys.executable, "-c", code, **options)

    def close(self):
        for machine in self.machines:
            machine.close()
        shutil.rmtree(self.folder)

    def _plug_in(self, host):
        # From outside the controller's process namespace, where the host's number is known.
        command = ["nsenter", f"--target={self.controller.pid}", "--net", "ip", "link", "add"]
        pair = f"to-{host.name} up master lan type veth peer name eth0 netns {host.pid}"
        subprocess.run([*command, *pair.split()], env=host.env, check=True)

    def _configure(self, machine, link, first=":"):
        script = (
            f"{first}; ip address add {machine.address}/24 dev {link}; ip link set dev {link} up"
        )
        machine.run("sh", "-ec", f"{script}; ip link set lo up")

    def _give_identity(self, machine):
        others = [f"{other.address} {other.name}" for other in self.machines if other != machine]
        files = {
            "passwd": [
                f"root:*:0:0::{machine.home}:/bin/sh",
                f"{USER}:*:{USER_ID}:{USER_ID}::{machine.home}:/bin/sh",
                "sshd:*:61001:65534::/run/sshd:/bin/false",
            ],
            # As on Debian, a machine's own name is a loopback address.
            "hosts": ["127.0.0.1 localhost", f"127.0.1.1 {machine.name}", *others],
            "nsswitch.conf": ["passwd: files", "group: files", "hosts: files"],
            "resolv.conf": ["nameserver 127.0.0.1"],
        }
        for name, lines in files.items():
            (machine.folder / name).write_text("\n".join([*lines, ""]))
        mounts = [
            f'mount --bind "$0/{name}" /etc/{name}' for name in files if (ETC / name).exists()
        ]
        private = "mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd"
        script = "; ".join([*mounts, private, f"echo {machine.name} >/proc/sys/kernel/hostname"])
        machine.run("sh", "-ec", script, machine.folder)
