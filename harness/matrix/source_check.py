"""Hold the matrix, and what Nightowl assumes, against a source tree of vLLM."""

import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from harness.checks.config_check import ConfigCheck
from harness.checks.load import LoadCheck
from harness.checks.pytest_suite import PytestCheck
from harness.engine import log_facts, vllm_dialect
from harness.engine.dialects import dialect_of
from harness.engine.launch import LOOPBACK, ServerRequest, option_value
from harness.engine.log_facts import LoggedFact
from harness.engine.vllm_dialect import VLLM
from harness.engine.vllm_source import VllmSource
from harness.engine.wheels import CUDA_VERSION
from harness.matrix.expand import job_for
from harness.matrix.job import Job
from harness.matrix.schema import Matrix
from nightowl_base.errors import suggestion

RUNNERS = {
    "gsm8k": "tests/evals/gsm8k/test_gsm8k_correctness.py",
    "lm_eval": ".buildkite/lm-eval-harness/test_lm_eval_correctness.py",
}

_Misfit = tuple[str, str]  # what kind of thing does not fit, and a clause that says how


@dataclass(frozen=True)
class Mismatch:
    kind: str  # option, variable, route, metric, log line, test, config key or wheel
    cause: str
    checks: list[str]  # none where it concerns Nightowl as a whole

    def __str__(self) -> str:
        return f"{self.cause} ({', '.join(self.checks)})" if self.checks else self.cause


@dataclass(frozen=True)
class SourceCheckup:
    folder: Path
    checks: int  # that run vLLM, and so were looked at
    pythons: str | None
    rocm_python: str | None
    mismatches: list[Mismatch]


def check_source(matrix: Matrix, folder: Path) -> SourceCheckup:
    source, jobs = VllmSource(folder), vllm_jobs(matrix)
    found: dict[_Misfit, dict[str, None]] = {each: {} for each in _of_nightowl(source, matrix)}
    for job in jobs:
        for misfit in _of_job(source, job):
            found.setdefault(misfit, {})[job.name] = None
    mismatches = [Mismatch(kind, cause, list(names)) for (kind, cause), names in found.items()]
    looked_at = len({job.name for job in jobs})
    return SourceCheckup(folder, looked_at, source.pythons, source.rocm_python, mismatches)


def vllm_jobs(matrix: Matrix) -> list[Job]:
    jobs = (job_for(matrix, name, lane) for name, c in matrix.checks.items() for lane in c.lanes)
    return [
        job
        for job in jobs
        if dialect_of(job.engine) is VLLM and (job.server or isinstance(job.check, PytestCheck))
    ]


def _of_nightowl(source: VllmSource, matrix: Matrix) -> Iterator[_Misfit]:
    switches = [word for switch in VLLM.switches(2) for word in switch.arguments]
    yield from _options(source, ["--host", "--port", vllm_dialect.MEMORY_SHARE, *switches])
    yield from _variables(source, list(VLLM.variables("cpu", LOOPBACK, 1)))
    for route in sorted(set(vllm_dialect.ROUTES) - source.routes):
        yield "route", f"the server has no route {route}"
    for metric in vllm_dialect.METRICS:
        if not source.mentions(metric):
            yield "metric", f"the server has no metric {metric}"
    prefix = VLLM.process_title.removesuffix("::")
    if f'"VLLM_PROCESS_NAME_PREFIX", "{prefix}"' not in source.text("vllm/envs.py"):
        yield "variable", f"processes are not titled {prefix}, so a death is noticed later"
    yield from _wheels(source, {lane.vendor for lane in matrix.lanes.values() if lane.ci.wheel})


def _of_job(source: VllmSource, job: Job) -> Iterator[_Misfit]:
    if request := job.server:
        yield from _options(source, request.arguments)
        yield from _variables(source, [*request.environment, *job.engine.env])
        yield from _log_lines(source, job, request)
    if isinstance(job.check, PytestCheck):
        yield from _variables(source, list(job.check.env))
        yield from _tests(source, job.check.tests)
    if isinstance(job.check, ConfigCheck):
        read = source.config_keys(RUNNERS[job.check.kind])
        for key in sorted(read - job.check.CONFIG.model_fields.keys()):
            yield "config key", f'vLLM\'s runner reads "{key}", which Nightowl does not know'
        for key in sorted(set(job.check.unknown_keys) - read):
            yield "config key", f'neither vLLM\'s runner nor Nightowl reads "{key}"'


def _options(source: VllmSource, words: Sequence[str]) -> Iterator[_Misfit]:
    for word in words:
        if re.match(r"--?[A-Za-z]", word) and not source.takes(word):
            name = word.partition("=")[0]
            yield "option", f"`vllm serve` has no option {name}{_hint(name, source.options)}"


def _variables(source: VllmSource, names: Sequence[str]) -> Iterator[_Misfit]:
    for name in names:
        if name.startswith("VLLM_") and not source.mentions(name):
            yield "variable", f"nothing reads the variable {name}"


def _log_lines(source: VllmSource, job: Job, request: ServerRequest) -> Iterator[_Misfit]:
    facts: list[LoggedFact] = [] if job.vendor == "cpu" else [log_facts.HEADROOM]
    if isinstance(job.check, LoadCheck):
        if job.check.quantization or job.check.convert_to:
            facts.append(log_facts.QUANTIZATION)
        if option_value(request.arguments, "--attention-backend"):
            facts.append(log_facts.attention_on(job.vendor))
    level = {**job.engine.env, **request.environment}.get("VLLM_LOGGING_LEVEL", "")
    for fact in facts:
        levels = {
            logged_at
            for file, logged_at, line in source.log_lines(fact.example)
            if file.startswith(fact.file) and fact.is_told_by(line)
        }
        if not levels:
            yield "log line", f"no log line gives {fact.name}, so that is not verified"
        elif levels == {"debug"} and level.upper() != "DEBUG":
            yield "log line", f"{fact.name} is not verified without VLLM_LOGGING_LEVEL=DEBUG"


def _tests(source: VllmSource, words: Sequence[str]) -> Iterator[_Misfit]:
    ids = [word for word in words if re.match(r"tests\b|[^-].*\.py(::|$)", word)]
    for test_id in ids:
        if not source.has_test(test_id):
            yield "test", f"there is no test {test_id}"
    texts = [source.text(test_id.partition("::")[0]) for test_id in ids]
    for option, value in pairwise(words):
        # A number or a compound, such as `11-8192`, may be made of several parameters.
        is_name = option == "-k" and re.fullmatch(r"[A-Za-z][\w./-]*", value)
        parts = re.findall(r"[A-Za-z]\w*", value.casefold())
        if is_name and texts and all(texts):
            where = " ".join([*ids, *texts]).casefold()
            if not all(part in where for part in parts):
                yield "test", f'nothing in {ids[0].partition("::")[0]} is named "{value}"'


def _wheels(source: VllmSource, vendors: set[str]) -> Iterator[_Misfit]:
    """ROCm's wheels get the Python that their index names; the others get Nightowl's own."""
    own = platform.python_version()
    try:
        fits = own in SpecifierSet(source.pythons or "")
    except InvalidSpecifier:
        fits = False
    if vendors - {"amd"} and not fits:
        yield "wheel", f"its wheels need Python {source.pythons}, and Nightowl runs on {own}"
    if "nvidia" in vendors and not CUDA_VERSION.search(source.text("vllm/envs.py")):
        yield "wheel", "vllm/envs.py names no CUDA version, so a wheel gets PyPI's torch"


def _hint(name: str, known: set[str]) -> str:
    hint = suggestion(name, known)
    return hint if "did you mean" in hint else ""
