"""lm-eval lives in an environment of its own: the user's, or one that is made on first use."""

import hashlib
import os
import sys
from pathlib import Path

from harness.engine.build import find_program
from harness.engine.cached import Progress, Workshop, build_once
from harness.engine.environments import create_environment, install_packages, python_in
from nightowl_base.cache import cache_folder

LM_EVAL_VERSION = "0.4.13"
_TESTED_VERSIONS = Path(__file__).with_name("lm-eval-versions.txt")
# Log-likelihood tasks need a tokenizer, and image tasks need Pillow. Nothing needs torch.
_PACKAGES = (f"lm-eval[api]=={LM_EVAL_VERSION}", "transformers", "pillow")
_NEEDS_GIB = 1.5


def lm_eval_python(progress: Progress) -> Path:
    if given := os.environ.get("NIGHTOWL_LM_EVAL"):
        inside = python_in(Path(given).expanduser())
        return find_program(str(inside) if inside.exists() else given, Path.cwd(), os.environ)
    pins = hashlib.sha256(_TESTED_VERSIONS.read_bytes()).hexdigest()[:8]
    name = f"lm-eval-{LM_EVAL_VERSION}-py{sys.version_info.major}.{sys.version_info.minor}-{pins}"
    return python_in(build_once(cache_folder() / "tools" / name, _install, progress))


def _install(workshop: Workshop) -> None:
    create_environment(workshop, _NEEDS_GIB)
    arguments = [*_PACKAGES, "--constraints", str(_TESTED_VERSIONS), "--compile-bytecode"]
    install_packages(workshop, f"installing lm-eval {LM_EVAL_VERSION} (0.8 GB)", arguments)
