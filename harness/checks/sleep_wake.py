"""`kind: sleep_wake`: the engine sleeps, gives its memory back, wakes, and is as it was."""

import time
from dataclasses import replace
from http import HTTPStatus
from typing import Any, ClassVar, Literal

import msgspec
from pydantic import Field

from evals.client import RequestError
from evals.completions import complete
from evals.logprobs import texts
from evals.logprobs.measure import ScoredText, mean_change, score_texts
from flaky_tracker.records import Identity
from harness.checks.base import Inputs, ModelCheck
from harness.checks.context import Context, NotApplicableError
from harness.checks.sleep_memory import kept_weights
from harness.checks.soundness import DecodeTolerance, require_text, scoring, verify_decoding
from harness.engine.launch import ServerRequest
from harness.engine.memory_cap import ballast_for
from harness.hardware.host import GIB
from nightowl_base.errors import InfraError

_GENERATED_TOKENS = 16
_CACHE_RESET_SECONDS = 10


class _SleepState(msgspec.Struct):
    is_sleeping: bool


class SleepWakeCheck(ModelCheck):
    WANTS_FRESH_ENGINE: ClassVar[bool] = True

    kind: Literal["sleep_wake"]
    level: Literal[1, 2] = 1
    """1 moves the weights to the host; 2 drops and reloads them."""
    cycles: int = Field(default=3, ge=1, le=1000)
    """How often to sleep and wake."""
    # One engine repeats itself exactly on a CPU; another precision changes a token by 0.03.
    tolerance: float = Field(default=0.02, gt=0, allow_inf_nan=False)
    """How far a token's log-probability may move across a sleep, on average."""
    decode_tolerance: DecodeTolerance = None
    """How far a token's log-probability may differ between generating and scoring, on average. The
    default is 0.005 for an unquantized vLLM in float32, and else 0.2.
    """
    # What may stay in use on a device during the sleep. vLLM's own tests allow 3 to 7.
    max_asleep_gib: float = Field(default=7.0, gt=0, allow_inf_nan=False)
    """What may stay in use on a device during the sleep."""

    def inputs(self, vendor: str) -> Inputs:
        return Inputs(dataset=Identity(texts.SHORT_DATASET_ID))

    def server(self, vendor: str) -> ServerRequest:
        request = super().server(vendor)
        # vLLM's CPU back end has the routes, but rejects the option.
        if vendor != "cpu":
            request = request.with_vllm_options("--enable-sleep-mode")
        return replace(request, environment={**request.environment, "VLLM_SERVER_DEV_MODE": "1"})

    def run(self, context: Context) -> str:
        if not (context.server and context.server.dialect.can_sleep):
            _require_routes(context)
        generated = self._generate(context, "generate")
        corpus = [*texts.SHORT_TEXTS, *generated]
        before = None
        with scoring(context, "same"):
            before = score_texts(context.client, corpus)
        self._verify_decoding(context, "decode equals prefill")
        largest = 0.0
        for cycle in range(1, self.cycles + 1):
            context.progress(cycle - 1, self.cycles)
            self._sleep(context, f"cycle {cycle}: sleep")
            self._verify_memory_freed(context, f"cycle {cycle}: memory freed")
            self._wake(context, f"cycle {cycle}: wake")
            self._generate(context, f"cycle {cycle}: generate")
            context.evidence.measure(cycles=cycle)
            if before:
                with scoring(context, step := f"cycle {cycle}: same"):
                    largest = max(largest, self._compare(context, step, corpus, before))
                    context.evidence.measure(logprob_change=largest)
            self._verify_decoding(context, f"cycle {cycle}: decode equals prefill")
        changed = f"; log-probabilities changed by {largest:.4f} a token" if before else ""
        return f"slept at level {self.level} and woke {self.cycles} times{changed}"

    def _verify_decoding(self, context: Context, step: str) -> None:
        verify_decoding(context, step, texts.PROMPTS, _GENERATED_TOKENS, self.decode_tolerance)

    def _generate(self, context: Context, step: str) -> list[str]:
        endings = [
            complete(context.client, prompt, max_tokens=_GENERATED_TOKENS, temperature=0).text
            for prompt in texts.PROMPTS
        ]
        context.evidence.verified(step, require_text(context, step, endings))
        return [prompt + ending for prompt, ending in zip(texts.PROMPTS, endings, strict=True)]

    def _sleep(self, context: Context, step: str) -> None:
        context.client.request("POST", f"/sleep?level={self.level}")
        if not context.client.get("/is_sleeping", _SleepState).is_sleeping:
            context.evidence.fail(
                step, "unknown", "the engine did not sleep", "it says it is awake"
            )
        context.evidence.verified(step, "/is_sleeping says so")

    def _verify_memory_freed(self, context: Context, step: str) -> None:
        python = context.build.python if context.build else None
        report_path = context.log_folder / "ballast.json"
        tree = context.server.process.guardian_pid if context.server else None
        ballast = ballast_for(context.vendor, python, report_path, self.host_memory_gib, tree)
        if ballast is None:
            on_cpu = "vLLM's CPU back end releases no memory in its sleep"
            on_gpu = "taking the memory needs the engine's Python"
            context.evidence.not_verified(step, on_cpu if context.vendor == "cpu" else on_gpu)
            return
        report_path.unlink(missing_ok=True)
        context.run_process(ballast.take_command(), "ballast.txt")
        report = ballast.read_report()
        title = "the sleeping engine did not free its memory"
        if report and report.status == "out_of_memory":
            context.evidence.fail(step, "out_of_memory", title, report.message)
        if report is None or report.status != "ok":
            cause = report.message if report else "it ended without a report"
            raise InfraError(f"the ballast could not try the freed memory: {cause}")
        # A tenth of a large device is room for all of a model's weights.
        held = max(device.total_bytes - device.free_bytes for device in report.devices) / GIB
        context.evidence.measure(asleep_gib=held)
        detail = f"{held:.1f} GiB stayed in use, at most {self.max_asleep_gib:g} allowed"
        if held > self.max_asleep_gib:
            context.evidence.fail(step, "out_of_memory", title, detail)
        log = context.server.first_log.read_text(errors="replace") if context.server else ""
        if kept := kept_weights(log, held):
            context.evidence.fail(step, "out_of_memory", title, kept)
        context.evidence.verified(step, f"another process {report.message}; {detail}")

    def _wake(self, context: Context, step: str) -> None:
        client = context.client
        if self.level == 1:
            client.request("POST", "/wake_up")
        else:
            client.request("POST", "/wake_up?tags=weights")
            client.request("POST", "/collective_rpc", {"method": "reload_weights"})
            client.request("POST", "/wake_up?tags=kv_cache")
        if client.get("/is_sleeping", _SleepState).is_sleeping:
            context.evidence.fail(step, "unknown", "the engine did not wake", "it says it sleeps")
        # What was cached before the sleep could hide weights that came back wrong.
        deadline = time.monotonic() + _CACHE_RESET_SECONDS
        while _was_refused(client.request("POST", "/reset_prefix_cache")):
            if time.monotonic() > deadline:
                title = "the engine did not reset its prefix cache"
                context.evidence.fail(step, "unknown", title, "it still holds blocks")
            time.sleep(0.2)
        context.evidence.verified(step, "/is_sleeping says so, and the prefix cache was reset")

    def _compare(
        self, context: Context, step: str, corpus: list[str], before: list[ScoredText]
    ) -> float:
        change = mean_change(before, score_texts(context.client, corpus))
        detail = f"log-probabilities changed by {change:.4f} a token, {self.tolerance:g} allowed"
        if change > self.tolerance:
            context.evidence.fail(step, "accuracy", "the engine woke with other outputs", detail)
        context.evidence.verified(step, detail)
        return change


def _require_routes(context: Context) -> None:
    try:
        context.client.request("GET", "/is_sleeping")
    except RequestError as error:
        if error.http_status == HTTPStatus.NOT_FOUND:
            raise NotApplicableError("the engine cannot sleep: it has no /is_sleeping") from None
        raise


def _was_refused(answer: bytes) -> bool:
    """vLLM 0.32 answers `{"success": false}` while blocks are held; older ones answer nothing."""
    try:
        return msgspec.json.decode(answer, type=dict[str, Any]).get("success") is False
    except msgspec.DecodeError:
        return False
