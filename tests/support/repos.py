"""Git repositories for hunts, whose commits hold a command that fails at a known rate."""

import os
import subprocess
from pathlib import Path

IMA = "RuntimeError: CUDA error: an illegal memory access was encountered"
_SEALED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
_AUTHOR = ("-c", "user.name=Test", "-c", "user.email=test@example.com")


class Repo:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        command = ["git", "-C", self.folder, *_AUTHOR, *arguments]
        done = subprocess.run(command, env=os.environ | _SEALED, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, subject, files=None):
        """`files` maps paths to contents, or to None to delete them. Returns the hash."""
        for name, content in (files or {}).items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_text(content)
                path.chmod(0o755 if content.startswith("#!") else 0o644)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def line(self, bodies):
        """One commit for each body of `check.sh`."""
        return [
            self.commit(f"change {number}", {"check.sh": script(body)})
            for number, body in enumerate(bodies)
        ]

    def snapshot(self):
        """Every file, git's own included, with its content and the time of its last change."""
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def script(body):
    """It notes each run's commit in $RUNS, and `$n` is the number of that run."""
    count = 'echo "$NIGHTOWL_COMMIT" >> "$RUNS"; mapfile runs < "$RUNS"; n=${#runs[@]}'
    return f"#!/bin/bash\n{count}\n{body}\n"


def fails(percent=100, saying=IMA, then="exit 1", seed=0):
    """A body that fails at that rate, by a hash of the run's number, so that tests repeat."""
    mixed = f"(n + {seed} * 1000) * 2654435761 % 4294967296"
    draw = f"x=$(({mixed})); x=$(((x ^ x >> 15) * 73244475 % 4294967296)); x=$((x ^ x >> 13))"
    return f'{draw}; if ((x % 100 < {percent})); then echo "{saying}"; {then}; fi'


PASSES = "true"
