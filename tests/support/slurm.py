"""A real two-node Slurm on loopback, from Debian's packages, in a temporary folder."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

from tests.support.engines import wait_until

FEATURES = {"owl1": "barn", "owl2": "tawny"}  # by node
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"

_CONFIGURATION = """\
ClusterName=nightowl
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
ReturnToService=2
KillWait=10
{nodes}
PartitionName=night Nodes=ALL Default=YES MaxTime=120 State=UP
"""


@dataclass
class Slurm:
    folder: Path
    daemons: dict = field(default_factory=dict)

    @property
    def environment(self):
        return {"SLURM_CONF": str(self.folder / "slurm.conf")}

    def call(self, *command):
        done = subprocess.run(
            command, env=os.environ | self.environment, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def jobs(self, *options):
        """The ids of those that have not ended."""
        return self.call("squeue", "--noheader", "--array", "--format=%i", *options).split()

    def start(self, name, program, *arguments):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.daemons[name] = subprocess.Popen(
                [shutil.which(program, path=_PATH), *arguments],
                env={"PATH": _PATH, **self.environment},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start_node(self, node):
        self.start(node, "slurmd", "-D", "-N", node)

    def await_nodes(self):
        def states():
            return self.call("sinfo", "--noheader", "--Node", "--format=%T").split()

        wait_until(lambda: states() == ["idle"] * len(FEATURES), 60)

    def kill_node(self, node):
        """As a power cut does: its daemon and every process of its jobs, with no warning."""
        doomed = [psutil.Process(self.daemons[node].pid), *self._job_processes(node)]
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in doomed:
                with suppress(psutil.NoSuchProcess):
                    act(process)
        self.daemons.pop(node).wait()

    def write_off(self, node):
        """What the controller does by itself, once a node has been silent for five minutes."""
        self.call("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=Not responding")

    def revive(self, node):
        self.start_node(node)
        self.call("scontrol", "update", f"NodeName={node}", "State=RESUME")
        self.await_nodes()

    def stop(self):
        for node in FEATURES.keys() & self.daemons.keys():
            self.kill_node(node)
        for daemon in self.daemons.values():
            daemon.kill()
            daemon.wait()

    def _job_processes(self, node):
        """Each job's slurmstepd leaves its slurmd, but listens in that node's spool folder."""
        found = []
        for path in (self.folder / f"spool-{node}").glob(f"{node}_*"):
            with suppress(OSError, psutil.NoSuchProcess), socket.socket(socket.AF_UNIX) as peer:
                peer.connect(str(path))
                pid = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
                found += [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        return found


def _free_ports(count):
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def running_slurm():
    if not all(shutil.which(p, path=_PATH) for p in ("munged", "slurmctld", "slurmd", "sbatch")):
        pytest.skip("needs Slurm: apt-get install slurmctld slurmd slurm-client munge")
    with tempfile.TemporaryDirectory(prefix="nightowl-slurm-") as name:
        folder, host = Path(name), socket.gethostname().partition(".")[0]
        folder.chmod(0o755)  # munged insists that its socket can be reached
        port, *node_ports = _free_ports(1 + len(FEATURES))
        nodes = "\n".join(
            f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 Port={node_port} "
            f"CPUs=2 RealMemory=16000 Features={feature}"
            for (node, feature), node_port in zip(FEATURES.items(), node_ports, strict=True)
        )
        (folder / "slurm.conf").write_text(
            _CONFIGURATION.format(
                folder=folder, host=host, port=port, user=getpass.getuser(), nodes=nodes
            )
        )
        for own in ("state", *(f"spool-{node}" for node in FEATURES)):
            (folder / own).mkdir()
        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(64))
        cluster = Slurm(folder)
        try:
            files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
            cluster.start("munge", "munged", "-F", f"--socket={folder}/munge.socket", *files)
            wait_until((folder / "munge.socket").exists)
            cluster.start("controller", "slurmctld", "-D")
            for node in FEATURES:
                cluster.start_node(node)
            cluster.await_nodes()
            yield cluster
        finally:
            cluster.stop()
