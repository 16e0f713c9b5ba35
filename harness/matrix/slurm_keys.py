"""A lane's `slurm:` keys."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from nightowl_base.fields import Arguments, Seconds, Word

# With one of these, the job would not be an array that Nightowl can follow.
_RESERVED = (
    *("--array", "--chdir", "--clusters", "--error", "--export", "--export-file", "--job-name"),
    *("--output", "--test-only", "--wait", "--wrap"),
)


def _listed(value: Any) -> Any:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


def _slurm_name(name: str) -> str:
    if not re.fullmatch(r"[\w.:+@=&|()-]+", name):
        raise ValueError(f'"{name}" is no name that Slurm could have')
    return name


def _sbatch_option(option: str) -> str:
    name = option.partition("=")[0]
    if not re.fullmatch(r"--[a-z][a-z-]*", name):
        raise ValueError(f'write "{option}" as one long option: --name or --name=value')
    # sbatch accepts any unambiguous beginning of an option's name.
    if any(reserved.startswith(name) for reserved in _RESERVED):
        raise ValueError(f"{name} cannot be given, since Nightowl could not follow such a job")
    return option


def _sbatch_options(options: list[str]) -> list[str]:
    return [_sbatch_option(option) for option in options]


SlurmName = Annotated[Word, AfterValidator(_slurm_name)]
Names = Annotated[list[SlurmName], BeforeValidator(_listed, json_schema_input_type=str | list[str])]


class SlurmKeys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    partition: Names = []
    """A partition, or a list of which any will do. The default is the cluster's."""
    features: Names = []
    """Features that a node must all have. An entry may be a choice, as l4|l40."""
    gpus: int | None = Field(default=None, ge=0, le=64)
    """GPUs for each job; 0 where Slurm does not count them. The default is what each check
    needs.
    """
    gpu_type: SlurmName | None = None
    """The type in --gres=gpu:TYPE:N. By default any will do."""
    cpus: int | None = Field(default=None, ge=1)
    """Cores for each job. The default is the cluster's."""
    memory_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Memory for each job. The default is the cluster's."""
    time_limit_seconds: Seconds | None = None
    """For each job. The default is its attempts' time-outs plus 30 minutes, up to the partition's
    limit.
    """
    # A night's job that has waited this long would not end before the morning.
    max_wait_seconds: Seconds = 6 * 3600
    """A job array is given up when none of its jobs has run for this long."""
    # The width at which the error rates of `bisect` are simulated.
    max_jobs: int = Field(default=8, ge=1, le=256)
    """Jobs of one array that run at a time, unless -j says otherwise."""
    options: Annotated[Arguments, AfterValidator(_sbatch_options)] = []
    """Further long options of sbatch, as --name=value."""
