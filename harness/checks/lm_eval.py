"""`kind: lm_eval`: any of lm-eval's tasks, through lm-eval itself, by vLLM's pass rule."""

import tempfile
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec

from evals.config_files import read_config
from evals.gates import FALSE_ALARM_RATE
from evals.gates.measurement import Measurement, Terms
from evals.gates.paired import pair_grades
from evals.gsm8k import word_problems
from evals.gsm8k.dataset import Dataset
from evals.lm_eval import driver
from evals.lm_eval.config import LmEvalConfig, bound
from evals.lm_eval.relay import relaying
from evals.lm_eval.results import LmEvalReport, read_grades, score_name
from flaky_tracker.records import Identity
from harness.checks.base import Inputs
from harness.checks.config_check import ConfigCheck
from harness.checks.context import Context
from harness.checks.gating import Gate, judge_paired, measure_accuracy, terms_of
from harness.checks.gsm8k import dataset_for
from harness.engine.cached import Progress
from harness.engine.launch import ServerRequest, option_value
from harness.engine.lm_eval_install import lm_eval_python
from harness.process.guarded import describe_exit
from nightowl_base.errors import InfraError, InputError, suggestion
from nightowl_base.yamlfile import YamlFile

# Keys that are not lm-eval's to see, and the places where a hunt puts its build of the engine.
_WITHHELD = ("OPENAI_API_KEY", "NIGHTOWL_API_KEY", "VLLM_API_KEY", "PYTHONPATH", "PYTHONHOME")
_DECIDES_THE_ANSWERS = ("num_fewshot", "fewshot_as_multiturn", "gen_kwargs")


class LmEvalCheck(ConfigCheck):
    CONFIG: ClassVar[type[LmEvalConfig]] = LmEvalConfig

    kind: Literal["lm_eval"]
    config: LmEvalConfig
    """The path of one of vLLM's lm-eval configs, or of a list of them."""

    @classmethod
    def read_config(cls, file: YamlFile) -> tuple[LmEvalConfig, list[str]]:
        config, warnings = read_config(file, LmEvalConfig)
        if config.batch_size not in (None, "auto"):
            cause = '"batch_size" has no effect, as a server batches by itself; see max_concurrency'
            warnings.append(str(file.error(["batch_size"], cause)))
        if config.include_path is not None:
            folder = (file.path.parent / config.include_path).resolve()
            if not folder.is_dir():
                raise file.error(["include_path"], f"there is no folder {folder}")
            config = config.model_copy(update={"include_path": str(folder)})
        return config, warnings

    def decisive(self, keys: dict[str, Any]) -> dict[str, Any]:
        # Where the user's tasks lie differs from one checkout to the next, and histories that
        # began before `hf_overrides` was read must keep their hash.
        left_out = ("include_path", "hf_overrides")
        config = {name: value for name, value in keys["config"].items() if name not in left_out}
        return super().decisive(keys) | {"config": config}

    def skip_reason(self, vendor: str, architecture: str | None) -> str | None:
        wanted = self.config.required_gpu_arch
        if (reason := super().skip_reason(vendor, architecture)) or vendor != "amd":
            return reason
        if not wanted or not architecture:
            return None
        fits = any(name in architecture for name in wanted)
        return None if fits else f"it needs {' or '.join(wanted)}, and this lane is {architecture}"

    def inputs(self, vendor: str) -> Inputs:
        gsm8k = self._gsm8k()
        notes = [gsm8k.note] if gsm8k and gsm8k.note else []
        return Inputs(dataset=self._dataset(), notes=notes)

    def install(self, progress: Progress) -> None:
        lm_eval_python(progress)

    def server(self, vendor: str) -> ServerRequest:
        config = self.config
        request = ServerRequest(
            config.model_name,
            (*config.server_arguments(on_rocm=vendor == "amd"), *self.server_args),
            config.env_vars | self.env,
            config.startup_max_wait_seconds,
        ).with_users_arguments([*config.server_args, *self.server_args])
        # vLLM's runner samples without the model's own defaults, and takes any stop strings.
        request = request.with_vllm_options("--generation-config", "vllm")
        return request.with_vllm_variables(VLLM_MAX_STOP_STRINGS="64")

    def run(self, context: Context) -> str:
        self.record_unknown_keys(context)
        samples = context.log_path("samples.jsonl")
        report = self._evaluate(context, samples)
        scores = self._read_scores(context, report)
        grades = read_grades(samples, self._merits(report))
        keys = {score: [grade.key for grade in of_score] for score, of_score in grades.items()}
        gate = Gate(context, self._terms(context), keys)
        parts = [f"{score} {value:.4g}" for score, value in scores.items()]
        if grades:
            gate.keep(Measurement(terms=gate.terms, grades=grades))
            measure_accuracy(context, next(iter(grades.values())))
        if gate.reference and grades:
            rate = FALSE_ALARM_RATE / len(grades)
            tests = {s: pair_grades(grades[s], gate.reference, s, rate) for s in grades}
            parts[list(scores).index(next(iter(grades)))] += (
                f", {judge_paired(context, gate.reference, grades, tests)}"
            )
        for score in [s for s in scores if s not in grades and gate.reference]:
            context.evidence.not_verified(
                f"baseline of {score}", "this score does not grade each answer as right or wrong"
            )
        self._judge_scores(context, report)
        gate.require_comparable()
        return f"{'; '.join(parts)} (lm-eval {report.version})"

    def _merits(self, report: LmEvalReport) -> list[str]:
        """The scores in which higher is better. In any other, a 1 is not a right answer."""
        return [
            score_name(task.name, metric.name)
            for task in self.config.tasks
            for metric in task.metrics
            if not report.tasks[task.name].is_cost(metric.name)
        ]

    def _gsm8k(self) -> Dataset | None:
        """Nightowl's copy, for the tasks that may use it. Without one, lm-eval fetches its own."""
        if not any("gsm8k" in task.name for task in self.config.tasks):
            return None
        dataset = dataset_for("cpu")
        return None if dataset.name == word_problems.DATASET_ID else dataset

    def _dataset(self) -> Identity:
        gsm8k = self._gsm8k()
        is_altered = gsm8k is not None and gsm8k.note is not None
        names = "+".join(task.name for task in self.config.tasks)
        return Identity(f"lm-eval:{names}", gsm8k.revision if gsm8k and is_altered else None)

    def _terms(self, context: Context) -> Terms:
        settings = self.config.model_dump(include=set(_DECIDES_THE_ANSWERS))
        settings["apply_chat_template"] = self.config.is_chat
        request = self.server(context.vendor)
        return terms_of(context, self.kind, request, self._dataset(), **settings)

    def _evaluate(self, context: Context, samples: Path) -> LmEvalReport:
        environment = {k: v for k, v in context.environment.items() if k not in _WITHHELD}
        bypassed = environment.get("no_proxy") or environment.get("NO_PROXY")
        environment["no_proxy"] = ",".join(filter(None, [bypassed, "127.0.0.1"]))
        environment["PYTHONSAFEPATH"] = "1"
        with (
            relaying(context.client, self.config.request_timeout_seconds) as relay,
            tempfile.NamedTemporaryFile(suffix=".json") as order,
            tempfile.NamedTemporaryFile(suffix=".json") as outcome,
        ):
            places = {"url": relay.url, "samples": str(samples), "report": outcome.name}
            order.write(msgspec.json.encode(self._order(context) | places))
            order.flush()
            python = lm_eval_python(progress=lambda doing: None)
            command = [str(python), driver.__file__, order.name]
            status = context.run_process(command, "lm-eval.log", environment=environment)
            content = outcome.read()
        if relay.fault:
            # That log only repeats the fault in lm-eval's words, and would be taken for its cause.
            del context.evidence.logs["lm-eval"]
            raise relay.fault
        if not content:
            raise InfraError(f"lm-eval {describe_exit(status)} without a result")
        report = msgspec.json.decode(content, type=LmEvalReport)
        if report.error:
            raise InfraError(report.error.replace(relay.url, ""))
        # Only now, since an error may quote a token and this file is not masked.
        context.log_path("scores.json").write_bytes(content)
        return report

    def _order(self, context: Context) -> dict[str, Any]:
        config, gsm8k = self.config, self._gsm8k()
        arguments = self.server(context.vendor).arguments
        length = option_value(arguments, "--max-model-len") or ""
        return config.model_dump(include={*_DECIDES_THE_ANSWERS, "include_path"}) | {
            "tasks": [task.name for task in config.tasks],
            "limit": config.limit and (config.limit if config.limit < 1 else int(config.limit)),
            "chat": config.is_chat,
            "model": context.client.model,
            "tokenizer": option_value(arguments, "--tokenizer") or config.model_name,
            "trust_remote_code": config.trust_remote_code,
            "max_length": int(length) if length.isdecimal() else config.max_model_len,
            "concurrency": config.max_concurrency,
            # The relay's time-out must come first, to be told from a fault of lm-eval's.
            "timeout": config.request_timeout_seconds + 60,
            "gsm8k": gsm8k and {"train": gsm8k.train, "test": gsm8k.test},
        }

    def _read_scores(self, context: Context, report: LmEvalReport) -> dict[str, float]:
        scores, limit = {}, self.config.limit
        for task in self.config.tasks:
            found = report.tasks[task.name]
            if limit and limit > found.available:
                context.evidence.notes.append(
                    f"limit is {limit:g}, but {task.name} has only {found.available:,} questions."
                )
            for metric in task.metrics:
                if metric.name not in found.scores:
                    hint = suggestion(metric.name, [s for s in found.scores if "_stderr" not in s])
                    raise InputError(f'"{task.name}" gave no score "{metric.name}"{hint}')
                scores[score_name(task.name, metric.name)] = found.scores[metric.name]
        context.evidence.measure(**scores)
        return scores

    def _judge_scores(self, context: Context, report: LmEvalReport) -> None:
        rtol, missed = self.config.rtol, []
        for task in self.config.tasks:
            found = report.tasks[task.name]
            for metric in task.metrics:
                score, value = score_name(task.name, metric.name), found.scores[metric.name]
                is_cost = found.is_cost(metric.name)
                limit = bound(metric.value, rtol, lower_is_better=is_cost)
                detail = (
                    f"{score} is {value:.4g}, and needs at {'most' if is_cost else 'least'} "
                    f"{limit:.4g} ({metric.value:g}, with an rtol of {rtol:g})"
                )
                if value > limit if is_cost else value < limit:
                    missed.append(detail)
                elif limit == 0 and not is_cost:
                    context.evidence.not_verified(score, "the gate cannot fail")
                else:
                    context.evidence.verified(score, detail)
        if missed:
            title = "an lm-eval score misses its threshold"
            context.evidence.fail("scores", "accuracy", title, "; ".join(missed))
