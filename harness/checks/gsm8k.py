"""`kind: gsm8k`: accuracy on grade-school maths, by vLLM's own prompt, scoring and pass rule."""

import functools
import itertools
from contextlib import closing
from typing import Any, ClassVar, Literal

import msgspec

from evals.gates.measurement import Measurement, Reference, Terms
from evals.gates.paired import PairedTest, seeded_order
from evals.gsm8k.config import Gsm8kConfig
from evals.gsm8k.dataset import Dataset
from evals.gsm8k.questions import GradedAnswer, ask
from evals.gsm8k.scoring import passes
from evals.gsm8k.sources import load_gsm8k
from evals.gsm8k.word_problems import word_problems
from evals.speculation import acceptance_length
from flaky_tracker.records import Identity
from harness.checks.base import Inputs
from harness.checks.config_check import ConfigCheck
from harness.checks.context import Context
from harness.checks.engine_assertions import prefix_cache_hits, verify_cache_use, verify_workers
from harness.checks.gating import Gate, judge_paired, measure_accuracy, terms_of
from harness.engine.launch import ServerRequest
from nightowl_base.errors import InfraError, InputError
from nightowl_base.intervals import describe_rate

_SCORE = "accuracy"
_DECIDES_THE_ANSWERS = (
    *("num_fewshot", "gen_prefix", "max_tokens", "temperature"),
    *("use_chat_completions", "fewshot_as_multiturn"),
)
# Histories that began before these were read must keep their hash.
_ASSERTIONS = ("expect_prefix_cache_hits", "startup_rpc_checks")


@functools.cache
def dataset_for(vendor: str) -> Dataset:
    try:
        return load_gsm8k()
    except InfraError as error:
        # A GPU lane's thresholds mean something only on GSM8K itself.
        if vendor != "cpu":
            raise
        return word_problems(why=str(error))


class Gsm8kCheck(ConfigCheck):
    CONFIG: ClassVar[type[Gsm8kConfig]] = Gsm8kConfig

    kind: Literal["gsm8k"]
    config: Gsm8kConfig
    """The path of one of vLLM's GSM8K configs, or of a list of them."""

    def decisive(self, keys: dict[str, Any]) -> dict[str, Any]:
        config = {name: value for name, value in keys["config"].items() if name not in _ASSERTIONS}
        return super().decisive(keys) | {"config": config}

    def inputs(self, vendor: str) -> Inputs:
        config, dataset = self.config, dataset_for(vendor)
        for key, wanted, rows, part in (
            ("num_questions", config.num_questions, dataset.test, "test"),
            ("num_fewshot", config.num_fewshot, dataset.train, "training"),
        ):
            if wanted > len(rows):
                raise InputError(
                    f"{key} is {wanted}, but {dataset.name} has only {len(rows)} {part} problems"
                )
        notes = [dataset.note] if dataset.note else []
        # A threshold of zero asks for just that.
        if config.accuracy_threshold and passes(0, 1, config.accuracy_threshold, config.tolerance):
            notes.append(
                f"This accuracy gate cannot fail: its threshold {config.accuracy_threshold:g} is "
                f"within its tolerance {config.tolerance:g} of zero. Without a baseline, only "
                "crashes are caught."
            )
        identity = Identity(dataset.name, dataset.revision)
        return Inputs(dataset=identity, seed=config.seed, notes=notes)

    def server(self, vendor: str) -> ServerRequest:
        return ServerRequest(
            self.config.model_name,
            (*self.config.server_arguments(), *self.server_args),
            self.config.env | self.env,
            self.config.startup_max_wait_seconds,
        ).with_users_arguments([*self.config.server_args, *self.server_args])

    def run(self, context: Context) -> str:
        planned = self.config.num_questions
        gate = Gate(context, self._terms(context), {_SCORE: [str(i) for i in range(planned)]})
        test = PairedTest()
        self.record_unknown_keys(context)
        verify_workers(context, self.config.startup_rpc_checks)
        expects_hits = self.config.expect_prefix_cache_hits
        hits_before = None if expects_hits is None else prefix_cache_hits(context)
        answers = self._ask(context, gate.reference, test)
        grades = {_SCORE: [answer.grade() for answer in answers]}
        measure_accuracy(context, grades[_SCORE])
        context.evidence.measure(
            invalid=sum(answer.extracted is None for answer in answers),
            output_tokens=sum(answer.tokens for answer in answers),
        )
        correct, questions = sum(answer.correct for answer in answers), len(answers)
        result = f"{correct} of {questions} correct ({describe_rate(correct, questions)})"
        stopped = against_baseline = ""
        if questions == planned:
            gate.keep(Measurement(terms=gate.terms, grades=grades))
        else:
            context.evidence.measure(stopped_early=1)
            context.evidence.notes.append("A run that stops on a drop tends to overstate its size.")
            stopped = f"; stopped after {questions:,} of {planned:,} questions"
        if gate.reference:
            against_baseline = judge_paired(
                context, gate.reference, grades, {_SCORE: test}, stopped
            )
        self._judge_accuracy(context, correct, questions, result)
        self._judge_speculation(context)
        if expects_hits is not None:
            verify_cache_use(context, expects_hits, hits_before)
        gate.require_comparable()
        if not self.config.accuracy_threshold and not gate.reference:
            return f"every request was answered, which is all that is judged; {result}"
        return ", ".join(filter(None, [result, against_baseline]))

    def _terms(self, context: Context) -> Terms:
        dataset = dataset_for(context.vendor)
        settings = self.config.model_dump(include=set(_DECIDES_THE_ANSWERS))
        identity = Identity(dataset.name, dataset.revision)
        return terms_of(context, self.kind, self.server(context.vendor), identity, **settings)

    def _ask(
        self, context: Context, reference: Reference | None, test: PairedTest
    ) -> list[GradedAnswer]:
        """All the answers by row, or those up to the one that made a drop clear."""
        config, dataset = self.config, dataset_for(context.vendor)
        timeout = config.request_timeout(on_rocm=context.vendor == "amd")
        indexes = seeded_order(range(config.num_questions), config.seed)
        completed = itertools.count()

        def count_one() -> None:
            if not context.ended.is_set():
                context.progress(next(completed), len(indexes))

        count_one()
        answers: list[GradedAnswer] = []
        with (
            context.log_path("questions.jsonl").open("wb") as records,
            closing(ask(context.client, config, dataset, indexes, timeout, count_one)) as arriving,
        ):
            for answer in arriving:
                records.write(msgspec.json.encode(answer) + b"\n")
                answers.append(answer)
                if reference:
                    pinned = reference.questions[_SCORE][str(answer.index)]
                    test.add(answer.correct, pinned.correct / reference.attempts)
                if test.clear_after:
                    break
        return sorted(answers, key=lambda answer: answer.index)

    def _judge_accuracy(self, context: Context, correct: int, questions: int, result: str) -> None:
        threshold, tolerance = self.config.accuracy_threshold, self.config.tolerance
        floor = f"{threshold - tolerance:.3f} (threshold {threshold:g} less {tolerance:g})"
        if passes(0, questions, threshold, tolerance):
            context.evidence.not_verified(
                "accuracy", "the gate cannot fail" if threshold else "its threshold is 0"
            )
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
