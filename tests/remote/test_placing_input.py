"""Hosts files, placement options and the sizes of jobs. None of this needs root."""

import numpy as np
import pytest

from pyteems._errors import InputError
from pyteems._fleet.spec import RunSpec, host_bytes
from pyteems._remote.allocation import cpu_counts
from pyteems._remote.deployment import Deployment
from pyteems._remote.hosts import SshHost, read_hosts
from pyteems._remote.partition import Partition

GIB = 2**30


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "hosts.toml").write_bytes(text.encode())
        return read_hosts(str(tmp_path / "hosts.toml"))

    return read


def test_a_host_overrides_the_settings_at_the_top(read):
    hosts = read(
        '\ufeffPorts = "7000 - 7009"\r\ncores = 4\r\n'
        '[[Host]]\r\nName = " me@lab1 "\r\ncores = "8"\r\naddress = "[fd00::1]"\r\n'
        '[[Host]]\r\nname = "lab2"\r\nports = 8000\r\npython = "~/my env/python"\r\n'
    )
    assert hosts == [
        SshHost("me@lab1", address="fd00::1", cores=8, ports=range(7000, 7010)),
        SshHost("lab2", cores=4, ports=range(8000, 8001), python="~/my env/python"),
    ]


@pytest.mark.parametrize(
    "given", ["a, me@b:2222,", ["a", "me@b:2222"], np.array(["a", "me@b:2222"])]
)
def test_names_need_no_file(given):
    assert read_hosts(given) == [SshHost("a"), SshHost("me@b:2222")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no host is named"),
        ("lab1\nlab2", r"not valid TOML: .*line 1.*; write \[\[host\]\]"),
        ('[host]\nname = "a"', r"write \[\[host\]\]"),
        ('address = "x"\nhosts = ["a"]', r"write \[\[host\]\]"),
        ('hosts = ["a", "a"]', "a is named 2 times"),
        ('hosts = ["a", 5]', r"host 2 \(5\): name must be one line of text"),
        ('hosts = ["a\\nb"]', "one line of text"),
        ("[[host]]\ncores = 2", "host 1: it has no name"),
        ('[[host]]\nname = "a"\nadress = "x"', r"host 1 \(a\): .*did you mean address\?"),
        ('[[host]]\nname = "a"\nName = "b"', "two spellings"),
        ('[[host]]\nname = "a"\naddress = "0.0.0.0"', "peers cannot dial"),
        ('[[host]]\nname = "a"\ncores = 0', "cores must be from 1"),
        ('[[host]]\nname = "a"\ncores = true', "cores must be a whole number"),
        ('[[host]]\nname = "a"\nports = "7009-7000"', "last port must be from 7009"),
        ('[[host]]\nname = "a"\nports = [7000, 7009]', "ports must be one range"),
        ('[[host]]\nname = "a"\nports = 80', "port must be from 1024"),
        ('[[host]]\nname = "a"\nfolder = "x:y"', "cannot contain a colon"),
        ('version = 2\nhosts = ["a"]', "newer pyteems"),
        pytest.param(f"hosts = {[str(n) for n in range(257)]}", "limit is 256", id="too many"),
        pytest.param("a" + ".a" * 20_000 + " = 1", "more than 8 parts", id="dotted"),
        pytest.param(f"hosts = ['{'a' * 200_000}']", "longer than the limit", id="long"),
    ],
)
def test_a_wrong_hosts_file_is_named_with_its_fault(read, text, message):
    with pytest.raises(InputError, match=f"(?s)hosts.toml.*{message}"):
        read(text)


def test_a_missing_file_is_not_taken_for_a_host():
    with pytest.raises(InputError, match=r"cannot read no-such\.toml"):
        read_hosts("no-such.toml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hosts": "a", "slurm": True}, "either --hosts or --slurm"),
        ({"time_limit": 5}, "--time-limit needs --slurm"),
        ({"slurm": True, "time_limit": "2h"}, "minutes, H:MM:SS or D-H:MM:SS, not '2h'"),
        ({"slurm": True, "account": "x\ntouch y"}, "--account must be one line"),
        ({"slurm": True, "nodes": 0}, "--nodes must be from 1"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Deployment(**options)


def test_a_machine_without_slurm_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="--slurm needs sinfo"):
        Deployment(slurm=True, nodes=1).runner()


def test_repeated_cpu_counts_are_spelt_out():
    assert cpu_counts("72(x2),36,8(x1)") == [72, 72, 36, 8]


@pytest.mark.parametrize(
    ("servers", "threads", "asked", "nodes"),
    [
        (16, 1, None, 1),
        (17, 1, None, 2),
        (4, 6, None, 2),
        (2, 32, None, 2),
        (99, 1, None, 4),
        (8, 1, 3, 3),
        (2, 1, 3, 2),
    ],
)
def test_a_job_gets_the_fewest_nodes_with_a_core_for_each_thread(servers, threads, asked, nodes):
    spec = RunSpec.from_flat(clients=1000, servers=servers, threads=threads)
    assert Partition("p", 4, 16, 64 * GIB).size_for(spec, asked).nodes == nodes


def test_a_job_gets_more_nodes_for_their_memory():
    spec = RunSpec.from_flat(clients=2**24, servers=8)
    node_bytes = host_bytes(spec, 4)
    size = Partition("p", 8, 64, node_bytes).size_for(spec)
    assert size.nodes == 3
    assert host_bytes(spec, 3) < size.node_bytes <= node_bytes
