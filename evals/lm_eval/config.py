"""vLLM's lm-eval config format."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationInfo, field_validator

from nightowl_base.fields import Arguments, Environment, Fraction, Seconds, Word, not_a_percentage

# lm-eval's metrics that are shares of the questions. BLEU and perplexity, say, exceed 1.
_SHARE = re.compile(r"acc|exact_match|relaxed_acc|pass[@_]|\w+_acc,")


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())


class Expectation(_Strict):
    name: str = Field(min_length=1)  # `metric,filter`
    value: float = Field(allow_inf_nan=False)

    @field_validator("value", mode="before")
    @classmethod
    def _shares_are_fractions(cls, value: Any, info: ValidationInfo) -> Any:
        return not_a_percentage(value) if _SHARE.match(info.data.get("name", "")) else value


class LmEvalTask(_Strict):
    name: str = Field(min_length=1)
    metrics: list[Expectation] = Field(min_length=1)


class LmEvalConfig(_Strict):
    """The defaults are those of vLLM's runner."""

    model_name: str = Field(min_length=1)
    tasks: list[LmEvalTask] = Field(min_length=1)
    limit: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None  # under 1, a share
    num_fewshot: int | None = Field(default=None, ge=0)
    rtol: Fraction = 0.08
    max_model_len: int = Field(default=4096, gt=0)
    backend: Literal["vllm", "vllm-vlm"] = "vllm"
    apply_chat_template: bool | None = None
    fewshot_as_multiturn: bool = False
    gen_kwargs: str | dict[str, Any] | None = None
    env_vars: Environment = {}
    trust_remote_code: bool = False
    enforce_eager: bool = True
    kv_cache_dtype: str = "auto"
    moe_backend: str | None = None
    tokenizer_mode: str | None = None
    rocm_safetensors_load_strategy: str | None = None
    required_gpu_arch: Arguments = []  # on ROCm only
    batch_size: Word | None = None
    # Nightowl's own, named as in the GSM8K format where that has them.
    include_path: str | None = None  # a folder of the user's own tasks
    server_args: Arguments = []
    max_concurrency: int = Field(default=100, gt=0, le=2048)
    request_timeout_seconds: Seconds = 1800
    startup_max_wait_seconds: Seconds = 1200
    hf_overrides: dict[str, JsonValue] = {}  # vLLM's again: changes to the model's own config

    @property
    def is_chat(self) -> bool:
        wanted = self.apply_chat_template
        return self.backend == "vllm-vlm" if wanted is None else wanted

    def server_arguments(self, *, on_rocm: bool) -> list[str]:
        """The options that vLLM's runner gives to the engine in its own process."""
        values = {
            "--max-model-len": str(self.max_model_len),
            "--kv-cache-dtype": None if self.kv_cache_dtype == "auto" else self.kv_cache_dtype,
            "--moe-backend": self.moe_backend,
            "--tokenizer-mode": self.tokenizer_mode,
            "--hf-overrides": json.dumps(self.hf_overrides) if self.hf_overrides else None,
            "--safetensors-load-strategy": self.rocm_safetensors_load_strategy if on_rocm else None,
        }
        switches = {
            "--enforce-eager": self.enforce_eager,
            "--trust-remote-code": self.trust_remote_code,
            "--allow-deprecated-quantization": True,
        }
        arguments = [word for name, value in values.items() if value for word in (name, value)]
        return [*arguments, *(name for name, on in switches.items() if on), *self.server_args]


def bound(expected: float, rtol: float, *, lower_is_better: bool) -> float:
    """vLLM's rule. Where lower is better it is mirrored, or a broken engine would pass."""
    return expected * (1 + rtol if lower_is_better else 1 - rtol)
