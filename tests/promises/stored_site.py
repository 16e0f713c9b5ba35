"""A user's folder as a release left it: home, matrices, baselines, quarantine and a repository."""

import os
import shlex
import sys
import tarfile
from pathlib import Path

from tests.support.cli import Nightowl, sealed_environment
from tests.support.fleet import write_program
from tests.support.gates import GATED_ENGINE

# A hunt's question includes its folder, and only this one is the same on every host.
HUNT_FOLDER = Path("/")
INTERRUPTED_REPRO = ["repro", "-n", "5", "--json", "--", "slow-check"]


def program_in(site):
    """The program, working in `site`. The engine is found by PATH, so no hash holds its path."""
    engine = shlex.join([sys.executable, "-IS", str(GATED_ENGINE)])
    write_program(site / "bin/vllm", f'exec {engine} "$@"')
    write_program(site / "bin/slow-check", f"echo >> {shlex.quote(str(site / 'slow-runs'))}")
    own = {k: v for k, v in sealed_environment(site).items() if k.startswith("NIGHTOWL_")}
    return Nightowl(site, own | {"PATH": f"{site / 'bin'}:{os.environ['PATH']}", "HOME": str(site)})


def unpack(release, site):
    with tarfile.open(release / "site.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(site)
    return program_in(site)
