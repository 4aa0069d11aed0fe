"""A real Slurm cluster: a login node with slurmctld, and two nodes with slurmd."""

import os

from namespaces import Network, wait_until, why_impossible

_CONFIG = """\
ClusterName=testbed
SlurmctldHost=controller({controller})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
ReturnToService=2
NodeName=n[1-2] Sockets=1 CoresPerSocket=2 ThreadsPerCore=1 RealMemory=3000 Features=fast
PartitionName=main Nodes=ALL Default=YES MaxTime=60
PartitionName=closed Nodes=ALL State=DRAIN
PartitionName=paused Nodes=ALL State=DOWN
"""


def why_no_cluster():
    return why_impossible("munged", "slurmctld", "slurmd", "sbatch")


class SlurmTestbed(Network):
    """The machines share one file system, as a cluster's do."""

    def __init__(self):
        super().__init__("n1", "n2")
        folder = self.folder
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        config = _CONFIG.format(folder=folder, controller=self.controller.address)
        (folder / "slurm.conf").write_text(config)
        for machine in self.machines:
            machine.env["SLURM_CONF"] = str(folder / "slurm.conf")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.controller.serve("munged", "-F", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        self.controller.serve("slurmctld", "-D")
        wait_until(self.controller.listeners)
        for host in self.hosts.values():
            host.serve("slurmd", "-D")
        wait_until(lambda: self.ask("sinfo", "-hN", "-p", "main", "-o", "%t") == ["idle", "idle"])

    def ask(self, *command):
        return self.controller.run(*command).stdout.splitlines()

    def jobs(self, form="%i", states="PENDING,RUNNING"):
        return self.ask("squeue", "--noheader", "--sort=i", f"--states={states}", "-o", form)
