"""`kind: gsm8k`: accuracy on grade-school maths, by vLLM's own prompt, scoring and pass rule."""

import functools
from typing import Any, Literal

import msgspec

from evals.gsm8k.config import Gsm8kConfig, read_config
from evals.gsm8k.dataset import Dataset
from evals.gsm8k.questions import Answer, ask
from evals.gsm8k.scoring import passes
from evals.gsm8k.sources import load_gsm8k
from evals.gsm8k.word_problems import word_problems
from evals.speculation import acceptance_length
from flaky_tracker.records import Identity
from harness.checks.base import Inputs, ServerCheck, Variant
from harness.checks.context import Context
from harness.engine.launch import ServerRequest
from nightowl_base.errors import InfraError, InputError
from nightowl_base.intervals import describe_rate, wilson_interval
from nightowl_base.yamlfile import Keys, YamlFile, load_yaml


@functools.cache
def _dataset(vendor: str) -> Dataset:
    try:
        return load_gsm8k()
    except InfraError as error:
        # A GPU lane's thresholds mean something only on GSM8K itself.
        if vendor != "cpu":
            raise
        return word_problems(why=str(error))


class Gsm8kCheck(ServerCheck):
    kind: Literal["gsm8k"]
    config: Gsm8kConfig  # in the matrix, the path of a file

    @classmethod
    def read_files(cls, entry: dict[str, Any], matrix: YamlFile, keys: Keys) -> list[Variant]:
        if not isinstance(entry.get("config"), str):
            return [Variant(entry=entry)]
        path = matrix.path.parent / entry["config"]
        if not path.is_file():
            raise matrix.error([*keys, "config"], f"there is no config file {path}")
        config, warnings = read_config(load_yaml(path))
        return [Variant(entry=entry | {"config": config}, warnings=warnings)]

    def inputs(self, vendor: str) -> Inputs:
        config, dataset = self.config, _dataset(vendor)
        for key, wanted, rows, part in (
            ("num_questions", config.num_questions, dataset.test, "test"),
            ("num_fewshot", config.num_fewshot, dataset.train, "training"),
        ):
            if wanted > len(rows):
                raise InputError(
                    f"{key} is {wanted}, but {dataset.name} has only {len(rows)} {part} problems"
                )
        notes = [dataset.note] if dataset.note else []
        if passes(0, 1, config.accuracy_threshold, config.tolerance):
            notes.append(
                f"This accuracy gate cannot fail: its threshold {config.accuracy_threshold:g} is "
                f"within its tolerance {config.tolerance:g} of zero. Only crashes are caught."
            )
        identity = Identity(dataset.name, dataset.revision)
        return Inputs(dataset=identity, seed=config.seed, notes=notes)

    def server(self, vendor: str) -> ServerRequest:
        return ServerRequest(
            self.config.model_name,
            (*self.config.server_arguments(), *self.server_args),
            self.config.env | self.env,
            self.config.startup_max_wait_seconds,
        )

    def run(self, context: Context) -> str:
        answers = self._ask_all(context)
        correct, questions = sum(answer.correct for answer in answers), len(answers)
        low, high = wilson_interval(correct, questions)
        context.evidence.measure(
            accuracy=correct / questions,
            correct=correct,
            questions=questions,
            accuracy_low=low,
            accuracy_high=high,
            invalid=sum(answer.extracted is None for answer in answers),
            output_tokens=sum(answer.tokens for answer in answers),
        )
        result = f"{correct} of {questions} correct ({describe_rate(correct, questions)})"
        self._judge_accuracy(context, correct, questions, result)
        self._judge_speculation(context)
        return result

    def _ask_all(self, context: Context) -> list[Answer]:
        config = self.config
        timeout = config.request_timeout(on_rocm=context.vendor == "amd")
        indexes = range(config.num_questions)
        answers: list[Answer] = []
        context.progress(0, len(indexes))
        with context.log_path("questions.jsonl").open("wb") as records:
            for answer in ask(context.client, config, _dataset(context.vendor), indexes, timeout):
                records.write(msgspec.json.encode(answer) + b"\n")
                answers.append(answer)
                context.progress(len(answers), len(indexes))
        return answers

    def _judge_accuracy(self, context: Context, correct: int, questions: int, result: str) -> None:
        threshold, tolerance = self.config.accuracy_threshold, self.config.tolerance
        floor = f"{threshold - tolerance:.3f} (threshold {threshold:g} less {tolerance:g})"
        if passes(0, questions, threshold, tolerance):
            context.evidence.not_verified("accuracy", "the gate cannot fail")
        elif passes(correct, questions, threshold, tolerance):
            context.evidence.verified("accuracy", f"{correct / questions:.3f} is at least {floor}")
        else:
            title = "GSM8K accuracy is below its threshold"
            context.evidence.fail("accuracy", "accuracy", title, f"{result}, and needs {floor}")

    def _judge_speculation(self, context: Context) -> None:
        needed = self.config.min_acceptance_length
        if needed is None:
            return
        length = acceptance_length(context.client)
        if length is None:
            title = "speculative decoding did not run"
            context.evidence.fail("speculation", "accuracy", title, "/metrics counts no drafts")
        context.evidence.measure(acceptance_length=length)
        detail = f"{length:.3f} tokens a step, and needs {needed:g}"
        if length < needed:
            context.evidence.fail("speculation", "accuracy", "too few drafts are accepted", detail)
        context.evidence.verified("speculation", detail)
