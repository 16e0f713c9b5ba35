"""`kind: load`: a checkpoint loads by the path that it should, generates, and makes sense."""

import hashlib
import re
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from evals.completions import complete
from evals.logprobs import texts
from evals.logprobs.measure import NotSupportedError, Prompt, mean_nll, score_texts, score_tokens
from evals.logprobs.tokens import chat_prompt, tokenize
from flaky_tracker.records import Identity
from harness import in_engine
from harness.checks.base import Inputs, ModelCheck
from harness.checks.context import Context
from harness.checks.soundness import DecodeTolerance, require_text, scoring, verify_decoding
from harness.engine.build import Build
from harness.engine.cached import Progress, Workshop, build_once
from harness.engine.launch import ServerRequest, option_value
from harness.engine.log_facts import LogFacts
from harness.hardware.host import cpu_host
from harness.hardware.processor import InstructionSet
from nightowl_base.cache import cache_folder
from nightowl_base.errors import InputError

# Random weights score the logarithm of the vocabulary's size, 10 to 12; sound models, 1 to 5.
_SANE_NLL = 7.0
_SANE_COPYING_NLL = 3.0  # a sound chat model repeats a sentence at well under 1
_COMPARED_TOKENS = 24
_SANE, _DECODE = "numerically sane", "decode equals prefill"


class LoadCheck(ModelCheck):
    SCHEDULING_KEYS: ClassVar[frozenset[str]] = ModelCheck.SCHEDULING_KEYS | {"generating_needs"}
    WANTS_FRESH_ENGINE: ClassVar[bool] = True

    kind: Literal["load"]
    quantization: str | None = Field(default=None, min_length=1)
    """The method that vLLM's log must name. `awq` also matches `awq_marlin`."""
    convert_to: Literal["awq"] | None = None
    """Build a 4-bit checkpoint in AWQ's format from `model`, once, into the cache. It rounds to the
    nearest step without calibration: enough to exercise the loader and the kernels, but not
    activation-aware.
    """
    max_tokens: int = Field(default=32, gt=0)
    """Tokens to generate."""
    max_nll: float = Field(default=_SANE_NLL, gt=0)
    """The highest sane mean negative log-likelihood; random weights score 10 or more. Some chat
    models, such as Gemma 4, find any plain text unlikely. So with a limit of 7 or more, a model
    above it still passes if it can repeat the sentences in its chat template, at 3 or less.
    """
    decode_tolerance: DecodeTolerance = None
    """How far a token's log-probability may differ between generating and scoring, on average. The
    default is 0.005 for an unquantized vLLM in float32, and else 0.2.
    """
    generating_needs: list[InstructionSet] = Field(default=[])
    """Instruction sets, as in instruction_sets. A cpu host that lacks one only loads the model, and
    the other steps read `not verified`.
    """

    def inputs(self, vendor: str) -> Inputs:
        return Inputs(dataset=Identity(texts.SHORT_DATASET_ID))

    def needs_engine_python(self, vendor: str) -> bool:
        return self.convert_to is not None

    def provide(self, request: ServerRequest, build: Build | None, say: Progress) -> ServerRequest:
        if self.convert_to is None or build is None:
            return request
        script = in_engine.FOLDER / "make_awq.py"

        def convert(workshop: Workshop) -> None:
            command = [str(build.python), str(script), request.model, str(workshop.folder)]
            workshop.run(f"converting {self.model} to AWQ's format", command)

        recipe = hashlib.sha256(request.model.encode() + script.read_bytes()).hexdigest()[:8]
        name = f"{re.sub(r'[^A-Za-z0-9.]+', '-', self.model)[-80:]}-awq-{recipe}"
        return replace(
            request, model=str(build_once(cache_folder() / "models" / name, convert, say))
        )

    def run(self, context: Context) -> str:
        facts = context.server.log_facts if context.server else LogFacts()
        loaded = self._verify_method(context, facts)
        self._verify_attention(context, facts)
        if lacking := self._lacking_instructions(context):
            for step in ("generate", _SANE, _DECODE):
                context.evidence.not_verified(step, f"it needs a processor with {lacking}")
            return f"{loaded} and became healthy; this host cannot run it"
        prompts: Sequence[Prompt] = texts.PROMPTS
        sanity = ""
        with scoring(context, _SANE):
            sanity, prompts = self._verify_sanity(context)
        generated = [
            complete(context.client, prompt, max_tokens=self.max_tokens, temperature=0).text
            for prompt in prompts
        ]
        context.evidence.verified("generate", require_text(context, "generate", generated))
        length = min(self.max_tokens, _COMPARED_TOKENS)
        verify_decoding(context, _DECODE, prompts, length, self.decode_tolerance)
        return "; ".join(filter(None, [f"{loaded} and generated", sanity]))

    def _lacking_instructions(self, context: Context) -> str:
        needed = self.generating_needs if context.vendor == "cpu" else []
        return ", ".join(name for name in needed if name not in cpu_host().instruction_sets)

    def _verify_method(self, context: Context, facts: LogFacts) -> str:
        wanted = self.quantization or self.convert_to
        if wanted is None:
            return "loaded"
        method, kernel = facts.quantization, facts.kernel
        step, title = "quantized path", f"the engine did not load the model as {wanted}"
        if method is None:
            context.evidence.not_verified(step, "the engine's log does not name its method")
            return "loaded"
        # vLLM names AWQ by its kernel: awq, awq_marlin, auto_awq.
        if wanted.casefold().replace("_", "-") not in method.casefold().replace("_", "-"):
            context.evidence.fail(step, "weight_loading", title, f"it used {method}")
        used = f"{method} ({kernel})" if kernel else method
        context.evidence.verified(step, f"the engine's log names {used}")
        return f"loaded as {used}"

    def _verify_attention(self, context: Context, facts: LogFacts) -> None:
        wanted = option_value(self.server_args, "--attention-backend")
        if wanted is None:
            return
        if not facts.attention_backends:
            reason = "the engine's log names none; vLLM 0.35 does at VLLM_LOGGING_LEVEL=DEBUG"
            context.evidence.not_verified("attention back end", reason)
            return
        detail = f"the engine's log names {', '.join(facts.attention_backends)}"
        if wanted.upper() not in facts.attention_backends:
            title = f"the engine did not use the attention back end {wanted}"
            context.evidence.fail("attention back end", "platform_detection", title, detail)
        context.evidence.verified("attention back end", detail)

    def _verify_sanity(self, context: Context) -> tuple[str, Sequence[Prompt]]:
        """The evidence, and the prompts in the form that this model understands."""
        client, evidence = context.client, context.evidence
        nll = mean_nll(score_texts(client, texts.SHORT_TEXTS))
        evidence.measure(nll=nll)
        detail = f"mean negative log-likelihood {nll:.2f}, at most {self.max_nll:g} allowed"
        if nll <= self.max_nll:
            evidence.verified(_SANE, detail)
            return detail, texts.PROMPTS
        # Some chat models find any text outside their template as unlikely as noise. A lower
        # `max_nll` says that this model is not one of them.
        copying = _copying_nll(context) if self.max_nll >= _SANE_NLL else None
        if copying is not None:
            evidence.measure(chat_nll=copying)
            detail = (
                f"mean negative log-likelihood {nll:.2f} on plain text, and {copying:.2f} when "
                f"repeating it in a chat, at most {_SANE_COPYING_NLL:g} allowed"
            )
        if copying is None or copying > _SANE_COPYING_NLL:
            evidence.fail(_SANE, "accuracy", "the model makes no sense", detail)
        evidence.verified(_SANE, detail)
        return detail, [chat_prompt(client, f"Go on: {text}") for text in texts.PROMPTS]


def _copying_nll(context: Context) -> float | None:
    """How unlikely the model finds it to repeat a sentence on request; None without a template."""
    client, logprobs = context.client, []
    for text in texts.SHORT_TEXTS:
        with suppress(NotSupportedError, InputError):  # the second, if it overfills the context
            answer = tokenize(client, text).tokens
            asked = chat_prompt(client, f"Repeat: {text}")
            logprobs += score_tokens(client, asked + answer)[-len(answer) :]
    return -statistics.fmean(logprobs) if logprobs else None
