"""A stopped fleet can move to other addresses, ports and hosts, and its users can follow."""

import socket
from dataclasses import replace

import pytest
from service_support import SMALL, teems

from pyteems import TeemsError
from pyteems._fleet.launcher import Host
from pyteems._service.moves import hosts_of, lasting_ports, where_to_listen
from pyteems._service.settings import Location, Settings


def two_free_ports(address):
    for port in lasting_ports():
        try:
            with socket.create_server((address, port)), socket.create_server((address, port + 1)):
                return port
        except OSError:
            continue
    raise AssertionError("no two ports in a row are free")


def addresses(service):
    return [(server.host, server.port) for server in service.manifest.servers]


def test_a_fleet_whose_port_is_taken_moves_and_its_user_follows(service, tmp_path):
    service.start(*SMALL)
    home, manifest = ["--home", tmp_path / "home"], ["--manifest", service.folder.manifest_path]
    assert teems("user", "create", *home, *manifest, "--insecure-no-attestation").returncode == 0
    service.stop()
    before = service.manifest
    with socket.create_server(addresses(service)[1]):
        assert "give other ports" in teems("serve", "--dir", service.path).stderr
        port = two_free_ports("127.0.0.2")
        service.start("--port", port, "--address", "127.0.0.2")
    assert addresses(service) == [("127.0.0.2", port), ("127.0.0.2", port + 1)]
    assert service.manifest.digest == before.digest
    assert "sync --manifest" in service.log.read_text()
    assert teems("user", "sync", *home, *manifest, "--epochs", 1).returncode == 0

    service.stop()
    service.start()
    assert service.log.read_text().count("have moved") == 1
    assert teems("user", "sync", *home, "--epochs", 1).returncode == 0


def test_a_move_that_fails_is_forgotten_and_one_that_works_keeps_the_names_of_a_nat(service):
    service.start(*SMALL)
    service.stop()
    path, saved = service.folder.manifest_path, service.folder.settings()
    path.write_text(path.read_text().replace("127.0.0.1", "localhost"))
    port = two_free_ports("127.0.0.1")
    with socket.create_server(("127.0.0.1", port + 1)):
        assert "is in use" in teems("serve", "--dir", service.path, "--port", port).stderr
    assert service.folder.settings() == saved
    service.start("--port", port)
    assert addresses(service) == [("localhost", port), ("localhost", port + 1)]


def on_hosts(*names):
    return tuple(Location(name, "127.0.0.1", 7000, "0" * 64) for name in names)


def test_a_server_keeps_its_port_unless_the_hosts_file_rules_it_out():
    settings = replace(Settings.new({}), locations=on_hosts("a", "b"))
    for ports, expected in [(None, [7000]), (range(6000, 8000), [7000]), (range(80, 82), [80, 81])]:
        address, tried = where_to_listen(settings, 0, Host("a", "127.0.0.3", ports))
        assert (address, list(tried)) == ("127.0.0.3", expected)


def test_new_hosts_take_the_places_of_those_that_are_gone():
    assert hosts_of(on_hosts("a", "b", "a"), ["b", "c"], False) == ["c", "b", "c"]
    assert hosts_of(on_hosts("a", "b"), ["c", "b", "a"], False) == ["a", "b"]
    assert hosts_of(on_hosts("a", "b"), ["this machine"], True) == ["this machine"] * 2
    assert hosts_of(on_hosts("this machine"), ["a"], True) == ["a"]
    with pytest.raises(TeemsError, match="has its database on a"):
        hosts_of(on_hosts("a"), ["this machine"], False)
