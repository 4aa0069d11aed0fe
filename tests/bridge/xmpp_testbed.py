"""Prosody on loopback with the manual's configuration, its clients, and bridges."""

import base64
import contextlib
import re
import socket
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

from tests.client.served import start, stop, wait_for

ACCOUNTS = ("alice", "bob", "carol")
PASSWORD = "password"
SECRET = "a long random secret"
MANUAL = (Path(__file__).parents[2] / "docs/bridge.md").read_text()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        return [stack.enter_context(each).getsockname()[1] for each in listeners]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Prosody:
    """Each of the accounts, at localhost, has the component NAME.localhost."""

    def __init__(self, folder):
        self.folder = folder
        self.port, self.component_port = free_ports(2)
        accounts = folder / "localhost/accounts"
        accounts.mkdir(parents=True)
        for name in ACCOUNTS:
            (accounts / f"{name}.dat").write_text(f'return {{ password = "{PASSWORD}" }}')
        certify = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
            " -subj /CN=localhost -keyout localhost.key -out localhost.crt"
        )
        subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)

    def start(self, offline_storage=True):
        (documented,) = re.findall(r"```lua\n(.*?)```", MANUAL, re.DOTALL)
        common, component = documented.replace("example.org", "localhost").split("Component")
        disabled = '"s2s"' if offline_storage else '"s2s", "offline", "mam"'
        (self.folder / "prosody.cfg.lua").write_text(f"""
            run_as_root = true; data_path = "{self.folder}"; certificates = "{self.folder}"
            log = {{ info = "{self.folder}/log" }}; modules_disabled = {{ {disabled} }}
            interfaces = {{ "127.0.0.1" }}; c2s_ports = {{ {self.port} }}
            component_ports = {{ {self.component_port} }}
            authentication = "internal_plain"
            c2s_require_encryption = false; allow_unencrypted_plain_auth = true
            {common}
            {"".join("Component" + component.replace("teems", name) for name in ACCOUNTS)}
        """)
        command = ["prosody", "--config", self.folder / "prosody.cfg.lua", "-F"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: listens(self.port) and listens(self.component_port), "Prosody")

    def stop(self):
        stop(self.process)

    def sendxmpp(self, name, *arguments):
        account = ["-u", f"{name}@localhost", "-p", PASSWORD]
        return ["go-sendxmpp", "-n", "-j", f"127.0.0.1:{self.port}", *account, *arguments]


class Bridge:
    def __init__(self, prosody, home):
        self.home, self.log = home, home.with_suffix(".log")
        secret = home.with_suffix(".secret")
        secret.write_text(f"{SECRET}\r\n", "utf-8-sig")
        self.options = [
            *("--owner", f"{home.name.title()}@localhost", "--component", f"{home.name}.localhost"),
            *("--secret-file", secret, "--port", prosody.component_port),
        ]

    def start(self, *options):
        with self.log.open("w") as log:
            self.process = start("bridge", "xmpp", "--home", self.home, *options, stderr=log)

    def wait_until_serving(self, times=1):
        def serving():
            assert self.process.poll() is None, self.log.read_text()
            return self.log.read_text().count("serving") >= times

        wait_for(serving, "the bridge")

    def stop(self):
        assert stop(self.process) == 0, self.log.read_text()
        assert "Traceback" not in self.log.read_text()


class Device:
    """A client that shows every stanza, which no stock one does."""

    def __init__(self, prosody, name, resource="phone"):
        self.seen = []
        self._socket = socket.create_connection(("127.0.0.1", prosody.port))
        credentials = base64.b64encode(f"\0{name}\0{PASSWORD}".encode()).decode()
        self._open_stream()
        self.send(f"<auth xmlns='urn:ietf:params:xml:ns:xmpp-sasl' mechanism='PLAIN'>{credentials}")
        self.send("</auth>")
        self.expect("success")
        self._open_stream()
        bind = f"<bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'><resource>{resource}</resource>"
        self.ask("", f"{bind}</bind>", "set")
        self.roster()
        self.send("<presence/>")

    def _open_stream(self):
        self._parser, self._depth = ElementTree.XMLPullParser(["start", "end"]), 0
        self.send(
            "<stream:stream xmlns='jabber:client' to='localhost' version='1.0'"
            " xmlns:stream='http://etherx.jabber.org/streams'>"
        )
        self.expect("features")

    def send(self, xml):
        self._socket.sendall(xml.encode())

    def say(self, to, text, extra="", id="m", kind="chat"):
        self.send(
            f"<message type='{kind}' to='{to}' id='{id}'><body>{text}</body>{extra}</message>"
        )

    def ask(self, to, query, kind="get"):
        recipient = f"to='{to}'" if to else ""
        self.send(f"<iq type='{kind}' id='asked' {recipient}>{query}</iq>")
        return self.expect("iq[@id='asked']")

    def roster(self):
        items = self.ask("", "<query xmlns='jabber:iq:roster'/>").iter("item")
        return {item.get("jid"): item.get("subscription") for item in items}

    def text_from(self, jid):
        return self.expect(f"message[@from='{jid}'][body]").findtext("body")

    def expect(self, path):
        """Takes the first stanza that an XPath without namespaces finds."""
        deadline = time.monotonic() + 60
        while True:
            for stanza in self.seen:
                holder = ElementTree.Element("stream")
                holder.append(stanza)
                if holder.find(path) is not None:
                    self.seen.remove(stanza)
                    return stanza
            self._socket.settimeout(max(0.01, deadline - time.monotonic()))
            try:
                data = self._socket.recv(1 << 16)
            except TimeoutError:
                data = b""
            assert data, [path, *map(ElementTree.tostring, self.seen)]
            self._parse(data)

    def _parse(self, data):
        self._parser.feed(data)
        for event, element in self._parser.read_events():
            self._depth += 1 if event == "start" else -1
            if event == "end":
                element.tag = element.tag.rpartition("}")[2]
                if self._depth == 1:
                    self.seen.append(element)

    def close(self):
        """Returns once the server knows that the device has gone."""
        with self._socket, contextlib.suppress(OSError):
            self.send("</stream:stream>")
            while self._socket.recv(1 << 16):
                pass
