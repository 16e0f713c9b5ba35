"""A stand-in for Slurm's programs. A test plays the nodes, in its own process."""

import os
import re
from pathlib import Path

from harness.fleet.slurm import endings, node, tools

SINFO = """\
night*|2:00:00|(null)|barn,tawny
gpu|1-00:00:00|gpu:l4:4(S:0-1)|l4
gpu|1-00:00:00|gpu:a100:2,gpu:a100_3g.40gb:4|a100,nvlink
"""


class FakeJob:
    def __init__(self, array, index, options, script, environment):
        self.id, self.array, self.index = f"{array}_{index}", array, index
        self.options, self.script, self.environment = options, script, environment
        self.state, self.reason = "PENDING", "Priority"
        self.folder = Path(options["--chdir"])

    def run(self):
        """As its node would, to its end."""
        before, folder, stdout = dict(os.environ), Path.cwd(), os.dup(1)
        with (self.folder / f"{self.index}.out").open("ab") as output:
            os.dup2(output.fileno(), 1)
        os.environ.update(
            self.environment, SLURM_ARRAY_TASK_ID=str(self.index), SLURMD_NODENAME="node1"
        )
        os.chdir(self.folder)
        try:
            self.state = "FAILED" if node.run_task() else "COMPLETED"
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(before)


class FakeSlurm:
    """`schedule` is called at each squeue with the waiting jobs. By default it runs them all."""

    def __init__(self, monkeypatch):
        self.jobs, self.calls, self.refusal = [], [], None
        self.schedule = lambda waiting: [job.run() for job in waiting]
        monkeypatch.setattr(tools, "_call", self._call)
        monkeypatch.setattr(tools, "require_programs", lambda: None)
        monkeypatch.setattr(endings, "look_interval", lambda seconds: 0)
        monkeypatch.setattr(endings, "query_interval", lambda seconds: 0)

    def _call(self, program, *arguments, stdin="", added=None):
        self.calls.append([program, *arguments])
        assert len(self.calls) < 2000, "the submitter waits for ever"
        options = dict(word.partition("=")[::2] for word in arguments)
        own = [job for job in self.jobs if job.options["--job-name"] == options.get("--name")]
        if program == "sbatch":
            if self.refusal:
                raise tools.SlurmError(f"sbatch failed: {self.refusal}")
            array = str(100 + len(self.jobs))
            tasks = range(int(re.match(r"0-(\d+)", options["--array"])[1]) + 1)
            self.jobs += [FakeJob(array, index, options, stdin, added) for index in tasks]
            return f"{array};cluster\n"
        if program == "scancel":
            ids = [word for word in arguments if not word.startswith("-")]
            for job in own:
                if job.state in ("PENDING", "RUNNING") and (not ids or job.id in ids):
                    job.state = "CANCELLED"
            return ""
        if program == "squeue" and options["--format"] == "%F|%P":
            return "".join(f"{job.array}|{job.options.get('--partition')}\n" for job in own)
        if program == "squeue":
            if waiting := [job for job in own if job.state == "PENDING"]:
                self.schedule(waiting)
            return "".join(
                f"{job.array}|{job.index}|{job.state}|node1|{job.reason}|{job.folder}\n"
                for job in own
                if job.state
            )
        return SINFO
