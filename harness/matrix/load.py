"""Read a matrix file, and the config files that it names."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.checks import KINDS
from harness.checks.base import Check
from harness.matrix.schema import Lane, Matrix, MatrixFile
from nightowl_base.errors import InputError, suggestion
from nightowl_base.secrets import declare_secrets
from nightowl_base.yamlfile import YamlFile, load_yaml

DEFAULT_PATH = Path("ci/matrix.yaml")
MAX_ATTEMPTS = 100_000  # over all lanes and repeats


def matrix_path(given: Path | None) -> Path:
    """`--matrix`, else `NIGHTOWL_MATRIX`, else `ci/matrix.yaml`."""
    return given or Path(os.environ.get("NIGHTOWL_MATRIX") or DEFAULT_PATH)


def load_matrix(path: Path | None) -> Matrix:
    path = matrix_path(path)
    if path == DEFAULT_PATH and not path.exists():
        raise InputError("there is no matrix here; name one with --matrix", path)
    file = load_yaml(path)
    settings = _read_settings(file)
    declare_secrets(settings.ci.all_secrets)
    checks: dict[str, Check] = {}
    lines: dict[str, int] = {}
    warnings: list[str] = []
    for name, entry in settings.checks.items():
        keys = ("checks", name)
        kind = _kind_of(file, name, entry)
        for variant in kind.read_files(entry, file, keys):
            check = file.validate(kind, keys, variant.entry)
            _check_lanes(file, settings, name, check)
            if name + variant.suffix in checks:
                raise file.error(keys, f'two checks are named "{name + variant.suffix}"')
            checks[name + variant.suffix] = check
            lines[name + variant.suffix] = file.line(keys)
            warnings += variant.warnings
    if sum(c.repeats_on(lane) for c in checks.values() for lane in c.lanes) > MAX_ATTEMPTS:
        raise file.error(["checks"], f"expands past the limit of {MAX_ATTEMPTS:,} attempts")
    return Matrix(path, settings, checks, lines, list(dict.fromkeys(warnings)))


def load_matrix_if_any(path: Path | None) -> Matrix:
    """For what also works without one: then a matrix with a `cpu` lane and no checks."""
    if matrix_path(path) != DEFAULT_PATH or path or DEFAULT_PATH.exists():
        return load_matrix(path)
    return empty_matrix()


def declare_matrix_secrets(path: Path | None) -> None:
    """Declare `ci.secrets`, for a command that needs nothing else of a matrix, nor a sound one."""
    if matrix_path(path).is_file():
        with suppress(InputError):
            declare_secrets(_read_settings(load_yaml(matrix_path(path))).ci.all_secrets)


def empty_matrix() -> Matrix:
    settings = MatrixFile.model_construct(version=1, lanes={"cpu": Lane(vendor="cpu")}, checks={})
    return Matrix(DEFAULT_PATH, settings, {}, {}, [])


def _read_settings(file: YamlFile) -> MatrixFile:
    if not isinstance(file.content, dict):
        raise file.error((), "should hold the keys `version`, `lanes` and `checks`")
    version = file.content.get("version")
    if isinstance(version, int) and version > 1:
        raise file.error(["version"], f"has version {version}, which needs a newer Nightowl")
    # As in Docker Compose, `x-` keys are a place for YAML anchors.
    content = {key: value for key, value in file.content.items() if not str(key).startswith("x-")}
    return file.validate(MatrixFile, content=content)


def _kind_of(file: YamlFile, name: str, entry: dict[str, Any]) -> type[Check]:
    if "kind" not in entry:
        raise file.error(["checks", name], f'check "{name}" needs a "kind"{suggestion("", KINDS)}')
    kind = str(entry["kind"])
    if kind not in KINDS:
        cause = f'check "{name}" has the unknown kind "{kind}"{suggestion(kind, KINDS)}'
        raise file.error(["checks", name, "kind"], cause)
    return KINDS[kind]


def _check_lanes(file: YamlFile, settings: MatrixFile, name: str, check: Check) -> None:
    for key in ("repeat", "lane_server_args"):
        by_lane = getattr(check, key, None)
        for lane_name in by_lane if isinstance(by_lane, dict) else ():
            if lane_name not in check.lanes:
                hint = suggestion(lane_name, check.lanes)
                cause = f'check "{name}" does not run on "{lane_name}"{hint}'
                raise file.error(("checks", name, key, lane_name), cause)
    for index, lane_name in enumerate(check.lanes):
        keys = ("checks", name, "lanes", index)
        lane = settings.lanes.get(lane_name)
        if lane is None:
            hint = suggestion(lane_name, settings.lanes)
            raise file.error(keys, f'check "{name}" names lane "{lane_name}"{hint}')
        needed = check.on_lane(lane_name).device_count(lane.vendor)
        if lane.vendor == "cpu":
            needed = max(needed, check.devices or 0)
        present = 1 if lane.vendor == "cpu" else lane.devices
        if present is not None and needed > present:
            cause = f'check "{name}" needs {needed} devices, and lane "{lane_name}" has {present}'
            raise file.error(keys, cause)
