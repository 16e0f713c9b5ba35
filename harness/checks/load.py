"""`kind: load`: a checkpoint loads by the path that it should, generates, and makes sense."""

import hashlib
import re
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from evals.completions import complete
from evals.logprobs import texts
from evals.logprobs.measure import mean_nll, score_texts
from flaky_tracker.records import Identity
from harness import in_engine
from harness.checks.base import Inputs, ModelCheck
from harness.checks.context import Context
from harness.engine.build import Build
from harness.engine.cached import Progress, Workshop, build_once
from harness.engine.launch import ServerRequest, option_value
from harness.engine.log_facts import LogFacts
from nightowl_base.cache import cache_folder


class LoadCheck(ModelCheck):
    WANTS_FRESH_ENGINE: ClassVar[bool] = True

    kind: Literal["load"]
    quantization: str | None = Field(
        default=None, min_length=1
    )  # the method that the engine must use
    convert_to: Literal["awq"] | None = None  # make the checkpoint here, from `model`
    max_tokens: int = Field(default=32, gt=0)
    # Random weights score the logarithm of the vocabulary's size, 10 to 12; sound models, 1 to 5.
    max_nll: float = Field(default=7.0, gt=0)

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
        self._verify_generation(context)
        nll = mean_nll(score_texts(context.client, texts.SHORT_TEXTS))
        context.evidence.measure(nll=nll)
        detail = f"mean negative log-likelihood {nll:.2f}, at most {self.max_nll:g} allowed"
        if nll > self.max_nll:
            context.evidence.fail(
                "numerically sane", "accuracy", "the model makes no sense", detail
            )
        context.evidence.verified("numerically sane", detail)
        return f"{loaded} and generated; {detail}"

    def _verify_method(self, context: Context, facts: LogFacts) -> str:
        wanted = self.quantization or self.convert_to
        if wanted is None:
            return "loaded"
        method, kernel = facts.quantization, facts.kernel
        step, title = "quantized path", f"the engine did not load the model as {wanted}"
        if method is None:
            detail = "its log does not say which method it used; vLLM does at level INFO"
            context.evidence.fail(step, "weight_loading", title, detail)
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
        detail = f"the engine's log names {', '.join(facts.attention_backends) or 'none'}"
        if wanted.upper() not in facts.attention_backends:
            title = f"the engine did not use the attention back end {wanted}"
            context.evidence.fail("attention back end", "platform_detection", title, detail)
        context.evidence.verified("attention back end", detail)

    def _verify_generation(self, context: Context) -> None:
        generated = [
            complete(context.client, prompt, max_tokens=self.max_tokens, temperature=0).text
            for prompt in texts.PROMPTS
        ]
        detail = "; ".join(repr(text[:80]) for text in generated)
        # NaN logits come out as one token for ever, such as "!!!!".
        if all(len(set("".join(text.split()))) <= 1 for text in generated):
            context.evidence.fail("generate", "accuracy", "the model generates no text", detail)
        context.evidence.verified("generate", detail)
