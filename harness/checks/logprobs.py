"""`kind: logprobs`: how likely the engine finds fixed texts. It sees what accuracy cannot."""

from typing import Literal

import msgspec
from pydantic import Field

from evals.logprobs import texts
from evals.logprobs.measure import all_logprobs, mean_nll, score_texts
from flaky_tracker.records import Identity
from harness.checks.base import Inputs, ModelCheck
from harness.checks.context import Context, NotApplicableError


class LogprobsCheck(ModelCheck):
    kind: Literal["logprobs"]
    expected_nll: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    # Another precision or processor moves the mean by about 0.001, a wrong kernel by 0.1 or more.
    tolerance: float = Field(default=0.03, gt=0, allow_inf_nan=False)

    def inputs(self, vendor: str) -> Inputs:
        return Inputs(dataset=Identity(texts.DATASET_ID))

    def run(self, context: Context) -> str:
        scored = score_texts(context.client, texts.TEXTS)
        context.log_path("logprobs.json").write_bytes(msgspec.json.encode(scored))
        nll, tokens = mean_nll(scored), len(all_logprobs(scored))
        context.evidence.measure(nll=nll, tokens=tokens)
        result = f"mean negative log-likelihood {nll:.4f} over {tokens:,} tokens"
        if self.expected_nll is None:
            raise NotApplicableError(
                f"{result}, with nothing to judge it by; if this engine is healthy, "
                f"add `expected_nll: {nll:.4f}` to the check"
            )
        result += f", expected {self.expected_nll:g} ± {self.tolerance:g}"
        if abs(nll - self.expected_nll) > self.tolerance:
            title = "log-probabilities are not as expected"
            context.evidence.fail("likelihood", "accuracy", title, result)
        context.evidence.verified("likelihood", result)
        return result
