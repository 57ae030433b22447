"""A real Slurm on this machine, in a network namespace that holds nothing but loopback."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.registry import needs

CLIENTS = ("sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
# `plain` and `carded` are two daemons on this machine. The GPU of `carded` exists only in Slurm's
# books, and `broken` never starts.
SETTINGS = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdParameters=config_overrides
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName=plain NodeHostname=localhost NodeAddr=127.0.0.1 Port=16818 CPUs=16 RealMemory=2000
NodeName=carded NodeHostname=localhost NodeAddr=127.0.0.1 Port=16819 CPUs=2 RealMemory=2000 \
Gres=gpu:1
NodeName=broken NodeHostname=localhost NodeAddr=127.0.0.1 Port=16820 CPUs=2 RealMemory=2000 \
Gres=gpu:1 State=DOWN
PartitionName=cpu Nodes=plain Default=YES MaxTime=1:30:00
PartitionName=mixed Nodes=ALL MaxTime=2-00:00:00
PartitionName=closed Nodes=plain State=DOWN
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return result


@dataclass(frozen=True)
class Slurm:
    # Under these, Slurm's commands reach this cluster.
    variables: dict

    def ask(self, *argv):
        env = {**os.environ, **self.variables}
        return subprocess.run(argv, env=env, capture_output=True, text=True).stdout.strip()

    def running_job(self, name):
        return wait_for(lambda: self.ask("squeue", "-h", "-t", "R", "-n", name, "-o", "%i"))


@contextmanager
def running_slurm():
    needs("slurmctld", "slurmd", "munged", "ip", "unshare", "nsenter", *CLIENTS)
    if os.getuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("Slurm's daemons need root and a network namespace")
    with ExitStack() as stack:
        # Not pytest's folder, whose path may be too long for a socket.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder))
        (folder / "gres.conf").write_text("NodeName=carded Name=gpu File=/dev/zero\n")
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        path = f"{folder}/bin{os.pathsep}{os.environ['PATH']}"
        slurm = Slurm({"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path})

        def start(*argv):
            env = {**os.environ, **slurm.variables}
            daemon = subprocess.Popen(argv, env=env, cwd=folder)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)
            return daemon

        # Slurm's getaddrinfo finds nothing unless there is an address besides 127.0.0.1.
        network = 'ip link set lo up && ip addr add 127.0.0.2/8 dev lo && exec "$@"'
        files = {"key-file": "key", "socket": "munge.sock", "pid-file": "pid", "seed-file": "seed"}
        munged = ["munged", "-F", "-f", *(f"--{k}={folder / name}" for k, name in files.items())]
        holder = start("unshare", "--net", "sh", "-c", network, "sh", *munged)
        wait_for((folder / "munge.sock").exists)
        inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        (folder / "bin").mkdir()
        for client in CLIENTS:
            wrapper = folder / "bin" / client
            wrapper.write_text(
                f'#!/bin/sh\nexec {shlex.join([*inside, shutil.which(client)])} "$@"\n'
            )
            wrapper.chmod(0o755)
        start(*inside, "slurmctld", "-D")
        for node in ("plain", "carded"):
            start(*inside, "slurmd", "-D", "-N", node)
        try:
            wait_for(
                lambda: (
                    slurm.ask("sinfo", "-hN", "-p", "mixed", "-o", "%t").split().count("idle") == 2
                )
            )
            yield slurm
        finally:
            slurm.ask("scancel", "--user=root")
            wait_for(lambda: not slurm.ask("squeue", "-h"))
