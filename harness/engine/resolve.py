"""From what the matrix says of an engine to an installed build."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from harness.engine.build import Build, build_of_program, build_of_python, find_program
from harness.engine.cached import Progress
from harness.engine.install import install_engine
from harness.engine.sources import wanted_source
from harness.engine.spec import EngineSpec
from nightowl_base.errors import InputError


def resolve_build(
    spec: EngineSpec,
    vendor: str,
    folder: Path,
    environment: Mapping[str, str],
    progress: Progress,
    announce: Callable[[str], None],
    commit: str | None = None,
) -> Build:
    """The user's own vLLM as it is; with none named, Nightowl's, which is installed if need be."""
    if spec.program:
        return build_of_program(find_program(spec.program, folder, environment), environment)
    if spec.python:
        return build_of_python(find_program(spec.python, folder, environment), "user", environment)
    python, source = install_engine(vendor, wanted_source(), progress, announce, commit)
    return build_of_python(python, source, environment)


def with_users_engine(spec: EngineSpec, given: str | None) -> EngineSpec:
    """`spec` under `--engine` or `NIGHTOWL_ENGINE`: a Python, its folder, or a `vllm` program."""
    given = given or os.environ.get("NIGHTOWL_ENGINE")
    if not given or not spec.has_build:
        return spec
    path = Path(given).expanduser()
    if path.is_dir() and (path / "bin" / "python").exists():
        given = str((path / "bin" / "python").absolute())
    elif path.is_dir() and "/" in given:
        raise InputError("is a folder without bin/python; name a Python or a `vllm` program", path)
    elif "/" in given:
        given = str(path.absolute())
    key = "python" if Path(given).name.startswith("python") else "program"
    return EngineSpec.model_validate({key: given, "env": spec.env})
