"""Where servers go, what a machine offers, and how records are pooled."""

from dataclasses import replace

import pytest

from pyteems._errors import InputError
from pyteems._fleet.launcher import Host
from pyteems._fleet.placement import Site, place
from pyteems._fleet.records import Record, RunResult
from pyteems._fleet.spec import RunSpec
from pyteems._machine import cgroup_quotas, cgroup_room_bytes, format_bytes

GIB = 2**30


def site(name, cpus, free_gib=100, machine=None, **limits):
    return Site(Host(name, "127.0.0.1", **limits), machine or name, list(cpus), free_gib * GIB)


def placed(sites, servers, threads=1):
    return place(sites, servers, threads, host_bytes=lambda count: count * GIB)


def test_servers_follow_cores_and_each_gets_its_own():
    placement = placed([site("a", range(2)), site("b", range(0, 12, 2))], servers=4, threads=2)
    assert [len(placement.servers_on(host)) for host in (0, 1)] == [1, 3]
    assert [placement.cpus[server] for server in placement.servers_on(1)] == [
        [0, 2],
        [4, 6],
        [8, 10],
    ]
    assert not placement.cores_shared


def test_too_few_cores_are_shared_within_what_the_host_allows():
    assert placed([site("a", range(2))], servers=3).cpus == [[]] * 3
    limited = placed([site("a", range(8), cores=2)], servers=3)
    assert (limited.cpus, limited.cores_shared) == ([[0, 1]] * 3, True)


def test_hosts_on_one_machine_do_not_count_its_cores_twice():
    sites = [site(name, range(2), machine="same") for name in "ab"]
    assert placed(sites, servers=2).cpus == [[0], [1]]
    assert placed(sites, servers=3).cores_shared


def test_memory_and_ports_limit_a_host():
    sites = [site("a", range(64), free_gib=1), site("b", range(64), ports=range(7000, 7002))]
    assert sorted(placed([*sites, site("c", [0])], servers=6).sites) == [0, 1, 1, 2, 2, 2]
    with pytest.raises(
        InputError, match=r"room for 3 of the 4 .* 2\.0 GiB for 2; b has ports for 2"
    ):
        placed(sites, servers=4)


@pytest.mark.parametrize(
    ("membership", "top", "files"),
    [
        ("0::/job/step", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "5:cpu:/\n4:memory:/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_parent_cgroups_limit_counts_and_its_cache_is_free(tmp_path, membership, top, files):
    for group, limit in (("job", "1000"), ("job/step", "max")):
        folder = tmp_path / top / group
        folder.mkdir(parents=True)
        (folder / files[0]).write_text(f"{limit}\n")
        (folder / files[1]).write_text("700\n")
        (folder / "memory.stat").write_text(f"anon 500\n{files[2]} 200\n")
    assert list(cgroup_room_bytes(membership, tmp_path)) == [500]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "15000 100000", "job/step/cpu.max": "max 100000"}),
        ("0::/as/the/host/names/it", {"cpu.max": "15000 100000"}),
        (
            "4:cpuset:/\n3:cpu,cpuacct:/job",
            {
                "cpu/job/cpu.cfs_quota_us": "7500",
                "cpu/job/cpu.cfs_period_us": "50000",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_a_cgroups_cpu_quota_is_read(tmp_path, membership, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cgroup_quotas(membership, tmp_path)) == [0.15]


def test_threads_beyond_a_cpu_quota_share_cores():
    limited = replace(site("a", range(8)), cpu_quota=2.5)
    assert [placed([limited], servers).cores_shared for servers in (2, 3)] == [False, True]
    assert placed([replace(limited, cpu_quota=0.15)], servers=1).cores_shared
    assert len(placed([limited, site("b", range(8))], servers=10).servers_on(0)) == 2


def test_sizes_are_readable():
    sizes = (1023, 1536, 5 * GIB, 2**51)
    assert [*map(format_bytes, sizes)] == ["1023 B", "1.5 KiB", "5.0 GiB", "2048.0 TiB"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"clients": 1}, "servers must be given"),
        ({"clients": 1, "servers": 1, "client": 2}, "no parameter 'client'"),
        ({"clients": 1, "servers": 1, "traffic": "heavy"}, "traffic must be one of"),
        ({"clients": 1, "servers": 1, "channel": "all"}, "channel must be"),
        ({"clients": 1, "servers": 1, "seed": -1}, "seed must be"),
    ],
)
def test_a_specification_checks_itself(values, words):
    with pytest.raises(InputError, match=words):
        RunSpec.from_flat(**values)


def test_the_summary_pools_servers_and_projects_from_the_slowest_in_each_round():
    paths = [{"deal": 1, "release": 5}, {"deal": 3, "release": 2}]
    records = [
        Record(server, epoch, 2 * server + 1, 0, 10, 4, 100 * epoch + server, {}, paths[server])
        for epoch in (1, 2)
        for server in (0, 1)
    ]
    spec = RunSpec.from_flat(clients=2, servers=2, epochs=2)
    figures = RunResult(spec, records, 0, 0, 0, 0, "native", "", "", "loopback", False).summary()
    assert (figures["epoch_mean"], figures["epoch_max"]) == (2, 3)
    assert figures["epoch_stddev"] == pytest.approx((4 / 3) ** 0.5)
    assert (figures["cpu_mean"], figures["projected_mean"]) == (8, 8)
    assert figures["peak_rss_bytes"] == 401
