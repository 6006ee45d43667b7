"""A real Slurm of one node, on loopback, run by whoever runs the tests."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.harness import free_port
from tests.support import require, wait_for

_CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
SlurmUser={user}
SlurmdUser={user}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge,cred_expire=15
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=1 RealMemory=4000
PartitionName=main Nodes=node Default=YES State=UP
"""


@contextmanager
def cluster(folder):
    """Yields the environment variables that lead Slurm's commands to it."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    require(
        all(shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "sbatch")), "Slurm"
    )
    ports = {"controller_port": free_port(), "node_port": free_port()}
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(
        _CONFIGURATION.format(host=host, user=getpass.getuser(), folder=folder, **ports)
    )
    version = "v2" if Path("/sys/fs/cgroup/cgroup.controllers").exists() else "v1"
    (folder / "cgroup.conf").write_text(f"CgroupAutomount=no\nCgroupPlugin=cgroup/{version}\n")
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(secrets.token_bytes(128))
    variables = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path}

    with ExitStack() as stack:

        def daemon(*command):
            log = stack.enter_context((folder / f"{command[0]}.out").open("w"))
            process = stack.enter_context(subprocess.Popen(command, env=variables, stdout=log, stderr=log))
            stack.callback(process.terminate)

        def ask(*command):
            return subprocess.run(command, env=variables, capture_output=True, text=True).stdout.strip()

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("pid", "seed", "log")]
        daemon("munged", "--foreground", f"--socket={folder}/munge", f"--key-file={folder}/key", *files)
        wait_for((folder / "munge").exists)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D", "-N", "node")
        wait_for(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle")
        try:
            yield variables
        finally:
            ask("scancel", "--partition=main")
            wait_for(lambda: not ask("squeue", "--noheader"))
