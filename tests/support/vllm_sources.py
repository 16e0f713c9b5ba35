"""vLLM's source releases, which have its tests, docs and CI, from PyPI into the user's cache."""

import os
import shutil
import subprocess
import sys

from harness.engine.cached import build_once
from nightowl_base.cache import cache_folder

RELEASES = ("0.32.0", "0.35.0")


def vllm_source(version):
    def download(workshop):
        # pip unpacks the archive, and then fails to build its metadata for want of torch.
        options = ["--no-deps", "--no-binary=vllm", "--no-build-isolation", "--no-clean"]
        scratch = workshop.folder / "scratch"
        scratch.mkdir()
        done = subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, f"vllm=={version}"],
            env=os.environ | {"TMPDIR": str(scratch)},
            cwd=scratch,
            capture_output=True,
            text=True,
        )
        package = next(scratch.glob("*/*/vllm/envs.py"), None)
        assert package, done.stdout + done.stderr
        package.parents[1].rename(workshop.folder / "source")
        shutil.rmtree(scratch)

    folder = cache_folder() / "sources" / f"vllm-{version}"
    return build_once(folder, download, lambda doing: None) / "source"
