"""A real Slurm with one node, on loopback, with all its files in a temporary folder. It needs root."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support import wait_until

# A requeued job waits until its credential has expired, which by default takes two minutes.
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={root}/munge.socket,cred_expire=5
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
MaxArraySize=3
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=low Nodes={host} Default=YES PriorityTier=1
PartitionName=grace Nodes={host} PriorityTier=1 PreemptMode=CANCEL GraceTime=5
PartitionName=high Nodes={host} PriorityTier=2
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@contextmanager
def running_slurm():
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        root.chmod(0o755)
        (root / "key").write_bytes(os.urandom(128))
        (root / "key").chmod(0o600)
        host = socket.gethostname().partition(".")[0]
        (root / "slurm.conf").write_text(CONFIG.format(root=root, host=host, ports=[free_port(), free_port()]))
        os.environ["SLURM_CONF"] = str(root / "slurm.conf")
        stack.callback(os.environ.pop, "SLURM_CONF")

        def daemon(*command):
            log = stack.enter_context(open(root / f"{command[0]}.log", "w"))
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.terminate)

        files = [f"--{name}={root}/munge.{name}" for name in ("socket", "pid-file", "seed-file", "log-file")]
        daemon("munged", "--foreground", "--force", f"--key-file={root}/key", *files)
        wait_until((root / "munge.socket").exists, 20)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D")
        wait_until(lambda: "idle" in ask("sinfo", "--noheader"), 60)
        try:
            yield
        finally:
            ask("scancel", "--user=root", "--signal=KILL", "--full")
