"""Three hosts with a real sshd, an account without root and an empty home. c lies behind a."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from namespaces import SYSTEM_PATH, USER, USER_ID, Network, wait_until, why_impossible

PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
NEEDS = ("sshd", "ssh", "ssh-keygen", "ssh-agent", PYTHON)

_SSHD_CONFIG = """\
Port 22
Port 2222
HostKey {folder}/host_key
HostKey {folder}/ecdsa_host_key
AuthorizedKeysFile {keys}/key.pub
TrustedUserCAKeys {keys}/authority.pub
AllowUsers {user}
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
PidFile none
"""
_SSH_CONFIG = f"""\
Include extra
Host c
  ProxyJump a
Host *
  User {USER}
  GlobalKnownHostsFile none
"""


def why_no_testbed():
    return why_impossible(*NEEDS)


def make_key(path, kind="ed25519", passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return public_key(path)


def public_key(path):
    return " ".join(path.with_name(f"{path.name}.pub").read_text().split()[:2])


class SshTestbed(Network):
    def __init__(self):
        super().__init__("a", "b", "c")
        self.ssh = self.controller.home / ".ssh"
        self.keys = self.folder / "keys"
        self.keys.mkdir()
        make_key(self.keys / "key")
        make_key(self.keys / "authority")
        for host in self.hosts.values():
            self._start_sshd(host)
        for host in self.hosts.values():
            wait_until(host.listeners)
        self.reset()

    def reset(self):
        """Undoes what a test did to the network and to the controller's ~/.ssh."""
        shutil.rmtree(self.ssh, ignore_errors=True)
        self.ssh.mkdir(mode=0o700)
        shutil.copy(self.keys / "key", self.ssh / "id_ed25519")
        (self.ssh / "config").write_text(_SSH_CONFIG)
        self.configure("")
        self.know(*(f"{name} {self.host_key(name)}" for name in self.hosts))
        for host in self.hosts.values():
            host.unfilter()
        self.hosts["c"].filter_input(f"ip saddr {self.controller.address} reject")

    def configure(self, text):
        """Sets the part of the SSH config that comes first."""
        (self.ssh / "extra").write_text(text)

    def know(self, *lines):
        (self.ssh / "known_hosts").write_text("\n".join([*lines, ""]))

    def host_key(self, name, file="host_key"):
        return public_key(self.hosts[name].folder / file)

    def hosts_file(self, text, name="hosts.toml"):
        path = self.controller.home / name
        path.write_text(text)
        return path

    @contextmanager
    def logging_in_through(self, script):
        authorized = self.keys / "key.pub"
        plain = authorized.read_text()
        authorized.write_text(f'command="{script}" {plain}')
        try:
            yield
        finally:
            authorized.write_text(plain)

    def certify(self, key, *options):
        command = ["ssh-keygen", "-q", "-s", self.keys / "authority", "-I", "test", *options]
        subprocess.run([*command, f"{key}.pub"], check=True)

    def _start_sshd(self, host):
        os.chown(host.home, USER_ID, USER_ID)
        make_key(host.folder / "host_key")
        make_key(host.folder / "ecdsa_host_key", "ecdsa")
        self.certify(host.folder / "host_key", "-h", "-n", host.name)
        config = _SSHD_CONFIG.format(folder=host.folder, keys=self.keys, user=USER)
        certificate = f"HostCertificate {host.folder}/host_key-cert.pub\n"
        (host.folder / "sshd_config").write_text(config + certificate)
        sshd = shutil.which("sshd", path=SYSTEM_PATH)
        host.serve(sshd, "-D", "-e", "-f", host.folder / "sshd_config")
