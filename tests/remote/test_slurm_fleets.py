"""Fleets and sweeps on a real Slurm cluster, whose two nodes have two cores each."""

import json
import signal
import sys

import pytest
from namespaces import wait_until
from slurm_testbed import SlurmTestbed, why_no_cluster

SMALL = ("--clients", 300, "--epochs", 1)


@pytest.fixture(scope="module")
def cluster():
    if reason := why_no_cluster():
        pytest.skip(reason)
    testbed = SlurmTestbed()
    yield testbed
    testbed.close()


def job_folders(cluster):
    return list((cluster.controller.home / ".pyteems/jobs").glob("teems-*"))


def test_a_fleet_spans_both_nodes_of_an_allocation(cluster):
    # The controller runs on n1, which knows itself as 127.0.1.1.
    batch = ("sbatch", "--wait", "--nodes=2", "--exclusive", "--output=run.json", "--error=run.err")
    run = f"{sys.executable} -m pyteems run --slurm --clients 2^14 --servers 4 --epochs 1"
    cluster.controller.run(*batch, f"--wrap={run} --logs spanned --json")
    home = cluster.controller.home
    result = json.loads((home / "run.json").read_text())
    assert (result["network"], result["sent"], result["wrong"]) == ("real", 2**15, 0)
    logs = "".join(log.read_text() for log in home.glob("spanned/server-*.log"))
    assert [logs.count(f"listening on {node.address} ") for node in cluster.hosts.values()] == [
        2,
        2,
    ]
    assert not any(node.fleet_processes() for node in cluster.hosts.values())


def test_a_sweep_is_sized_from_the_plan_and_can_be_left_and_resumed(cluster):
    out = cluster.controller.home / "it's 100%j $(touch hacked)"
    sweep = (
        "sweep",
        "--slurm",
        *SMALL,
        "--servers",
        "2,4",
        "--out",
        out,
        "--time-limit",
        "0:05:00",
    )
    _, controller = cluster.start_teems(*sweep)
    wait_until(lambda: cluster.jobs("%D").count("2"))
    controller.kill()
    submitted = cluster.jobs("%j %D %l %h", "all")
    assert [line.split()[1:] for line in submitted[-2:]] == [
        ["1", "5:00", "NO"],
        ["2", "5:00", "NO"],
    ]

    cluster.teems(*sweep)
    later = cluster.jobs("%l", "all")[len(submitted) :]
    assert "5:00" not in later
    launches = [json.loads(file.read_text()) for file in out.glob("launches/*.json")]
    found = {(each["provenance"]["hosts"], each["result"]["network"]) for each in launches}
    assert found == {(1, "loopback"), (2, "real")}
    assert len(list(out.glob("logs/*/server-*.log"))) == 6
    assert not job_folders(cluster)
    assert not list(cluster.folder.rglob("hacked"))


def test_ctrl_c_cancels_the_jobs_of_the_sweep_and_no_others(cluster):
    (bystander,) = cluster.ask("sbatch", "--parsable", "--partition=paused", "--wrap=true")
    sweep = ("--clients", 300, "--servers", "3,4", "--epochs", 100_000, "--out", "cancelled")
    entered, controller = cluster.start_teems("sweep", "--slurm", *sweep)
    wait_until(lambda: "server-1" in cluster.hosts["n2"].fleet_processes())
    assert len(cluster.jobs()) == 3
    controller.send_signal(signal.SIGINT)
    assert entered.communicate()[1].endswith("interrupted\n")
    assert cluster.jobs() == [bystander]
    wait_until(lambda: not any(node.fleet_processes() for node in cluster.hosts.values()))
    assert not job_folders(cluster)
    cluster.ask("scancel", bystander)


def test_one_run_submits_for_its_own_nodes(cluster):
    code = (
        "import pyteems;"
        "row = pyteems.run(clients=100, servers=2, epochs=1, slurm=True, nodes=2).iloc[0];"
        "print(row.network, row.delivered + row.dropped, row.machine)"
    )
    answer = cluster.python(code).stdout
    assert answer.startswith("real 200 ")
    assert answer.endswith(" in 2 hosts\n")
    assert not job_folders(cluster)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--partition", "a b; c"), "Slurm has no partition 'a b; c'; give --partition one of "),
        (("--partition", "closed"), "for partition closed (Required partition not available"),
        (("--time-limit", "2:00:00"), "Slurm would never start job "),
        (("--nodes", 3), "a job in partition main can have at most 2 nodes, not 3; lower --nodes"),
    ],
)
def test_a_job_that_cannot_run_gets_one_sentence(cluster, options, message):
    result = cluster.teems("run", "--slurm", *SMALL, "--servers", 2, *options, check=False)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: ")
    assert message in result.stderr.splitlines()[-1]
    assert not cluster.jobs()
    assert not job_folders(cluster)


def test_sbatchs_variables_apply_unless_a_flag_or_the_collecting_needs_otherwise(cluster):
    env = {
        "SBATCH_CONSTRAINT": "fast",
        "SBATCH_TIMELIMIT": "7",
        "SBATCH_EXPORT": "NONE",
        "SBATCH_PARTITION": "closed",
        "SBATCH_JOB_NAME": "mine",
        "SBATCH_OUTPUT": "/dev/null",
    }
    cluster.teems("run", "--slurm", *SMALL, "--servers", 1, "--partition", "main", env=env)
    assert cluster.jobs("%f %l %P", "all")[-1] == "fast 7:00 main"

    env = {"SBATCH_CONSTRAINT": "absent"}
    refused = cluster.teems("run", "--slurm", *SMALL, "--servers", 1, env=env, check=False)
    assert "(Invalid feature specification); check SBATCH_CONSTRAINT, " in refused.stderr
