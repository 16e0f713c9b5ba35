"""The switches that people try on a fault, by vendor, and the user's own.

The built-in ladder:

- nvidia: `core-dump` (CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1, without memory contents) names the
  kernel, and `launch-blocking` serialises launches. If an illegal memory access still has no
  kernel's name, one last run is made under `compute-sanitizer`, if that is on PATH.
- amd: `serialize-kernels`. Both ways to serialise also put vLLM into eager mode.
- vLLM: `eager`, `no-async-scheduling`, `no-prefix-caching`, and `no-chunked-prefill`, which turns
  off prefix caching too. On several devices, `no-custom-all-reduce`.
"""

import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.checks.base import ServerCheck
from harness.checks.command import CommandCheck
from harness.engine.build import Build
from harness.engine.dialects import dialect_of
from harness.engine.launch import LOOPBACK, ServerRequest
from harness.engine.spec import EngineSpec
from harness.engine.vllm_dialect import EAGER
from harness.hunt.decide.isolate import BASELINE
from harness.matrix.job import Job
from nightowl_base.errors import InputError
from nightowl_base.secrets import Masker

# Tells each attempt's record which arm it belongs to.
ARM_VARIABLE = "NIGHTOWL_SWITCH"
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Switch:
    name: str
    environment: Mapping[str, str] = field(default_factory=dict)
    server_args: Sequence[str] = ()
    meaning: str = ""  # of the fault's vanishing under it

    @property
    def setting(self) -> str:
        masker = Masker(self.environment, self.server_args)
        variables = [
            f"{k}={shlex.quote(v)}" for k, v in masker.environment(self.environment).items()
        ]
        return " ".join([*variables, *map(shlex.quote, masker.command(self.server_args))])

    def applied_to(self, job: Job) -> Job:
        check, server = job.check, job.server
        changes: dict[str, object] = {"env": {**check.env, **self.environment}}
        if self.server_args:
            if (
                not isinstance(check, ServerCheck)
                or server is None
                or not job.engine.takes_arguments
            ):
                raise InputError(f'"{job.name}" starts no server that could take {self.setting}')
            changes["server_args"] = [*check.server_args, *self.server_args]
        return replace(job, check=check.model_copy(update=changes), modified=True)


_RACE = "Serialising hides it, which points to a race between streams, or to graph capture."
_SERIAL = {
    "nvidia": Switch("launch-blocking", {"CUDA_LAUNCH_BLOCKING": "1"}, [EAGER], _RACE),
    "amd": Switch("serialize-kernels", {"AMD_SERIALIZE_KERNEL": "3"}, [EAGER], _RACE),
}


def ladder(job: Job, vendor: str, dump_folder: Path) -> list[Switch]:
    """The rungs that would change something for this job."""
    dialect = dialect_of(job.engine)
    server = job.server if dialect.takes_vllm_options and job.engine.takes_arguments else None
    rungs = [_core_dump(dump_folder)] if vendor == "nvidia" else []
    rungs += [_SERIAL[vendor]] if vendor in _SERIAL else []
    if server:
        features = dialect.switches(server.device_count())
        rungs += [Switch(each.name, {}, each.arguments, each.meaning) for each in features]
    return [kept for rung in rungs if (kept := _what_it_adds(rung, job, server))]


def under_sanitizer(job: Job, build: Build | None) -> Job | None:
    """The job under NVIDIA's memory checker, which names the kernel; None where it cannot run."""
    if not (found := shutil.which("compute-sanitizer")):
        return None
    checker = [found, "--tool", "memcheck", "--target-processes", "all", "--error-exitcode", "1"]
    # It would give up after 10 s, and an engine imports for longer before its first CUDA call.
    checker += ["--launch-timeout", "0"]
    check, engine, server = job.check, job.engine, job.server
    if isinstance(check, CommandCheck):
        check = check.model_copy(update={"command": [*checker, *check.command]})
    elif server and engine.command:
        engine = engine.model_copy(update={"command": [*checker, *engine.command]})
    elif server and build:
        serve = ["serve", "{model}", "{args}", "--host", LOOPBACK, "--port", "{port}"]
        command = [*checker, *build.launcher, *serve]
        engine = EngineSpec(kind="command", command=command, env=engine.env, dialect="vllm")
    else:
        return None
    return replace(job, check=check, engine=engine, modified=True)


def users_switch(text: str) -> Switch:
    """`NAME=VALUE` words set variables, and the words after them are the server's arguments."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f'--switch "{text}": {str(error).lower()}') from None
    environment = {}
    while words and (found := _ASSIGNMENT.fullmatch(words[0])):
        environment[found[1]] = found[2]
        words.pop(0)
    if not (words[0].startswith("-") if words else environment):
        example = "give NAME=VALUE, or a server's argument such as --enforce-eager"
        raise InputError(f'--switch "{text}" sets nothing; {example}')
    switch = Switch(BASELINE, environment, words)
    return replace(switch, name=switch.setting)


def _core_dump(folder: Path) -> Switch:
    """A dump without memory takes a moment, and the driver prints the kernel's name with it.

    The settings are vLLM's advice: https://blog.vllm.ai/2025/08/11/cuda-debugging.html
    """
    memories = (f"{kind}_memory" for kind in ("global", "shared", "local", "constbank"))
    skipped = ("nonrelocated_elf_images", *memories)
    environment = {
        "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1",
        "CUDA_COREDUMP_SHOW_PROGRESS": "1",
        "CUDA_COREDUMP_GENERATION_FLAGS": ",".join(f"skip_{part}" for part in skipped),
        # One name, so that the latest dump replaces the others.
        "CUDA_COREDUMP_FILE": str(folder / "cuda.coredump"),
    }
    return Switch(
        "core-dump", environment, meaning="Turning on core dumps hides it, which points to a race."
    )


def _what_it_adds(rung: Switch, job: Job, server: ServerRequest | None) -> Switch | None:
    arguments = [word for word in rung.server_args if server and word not in server.arguments]
    environment = {k: v for k, v in rung.environment.items() if job.check.env.get(k) != v}
    if not arguments and not environment:
        return None
    return replace(rung, environment=environment, server_args=arguments)
