"""vLLM's lm-eval config format."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationInfo, field_validator

from nightowl_base.fields import Arguments, Environment, Fraction, Seconds, Word, not_a_percentage

# lm-eval's metrics that are shares of the questions. BLEU and perplexity, say, exceed 1.
_SHARE = re.compile(r"acc|exact_match|relaxed_acc|pass[@_]|\w+_acc,")


class _Strict(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", protected_namespaces=(), use_attribute_docstrings=True
    )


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
    """The model to serve."""
    tasks: list[LmEvalTask] = Field(min_length=1)
    """The tasks and their expected scores: [{name, metrics: [{name, value}]}]."""
    limit: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Questions of each task; under 1, a share of them. The default is the task's."""
    num_fewshot: int | None = Field(default=None, ge=0)
    """Solved examples in each prompt. The default is the task's."""
    rtol: Fraction = 0.08
    """The share by which a score may be worse than its `value`."""
    max_model_len: int = Field(default=4096, gt=0)
    """Passed to the server."""
    backend: Literal["vllm", "vllm-vlm"] = "vllm"
    """vllm-vlm turns apply_chat_template on."""
    apply_chat_template: bool | None = None
    """Send the prompts as chats. By default only vllm-vlm does."""
    fewshot_as_multiturn: bool = False
    """Send each example as a turn of a chat."""
    gen_kwargs: str | dict[str, Any] | None = None
    """Passed to lm-eval. The default is the task's."""
    env_vars: Environment = {}
    """Environment variables for the server."""
    trust_remote_code: bool = False
    """Passed to the server."""
    enforce_eager: bool = True
    """Passed to the server."""
    kv_cache_dtype: str = "auto"
    """Passed to the server."""
    moe_backend: str | None = None
    """Passed to the server."""
    tokenizer_mode: str | None = None
    """Passed to the server."""
    rocm_safetensors_load_strategy: str | None = None
    """Passed to the server on ROCm."""
    required_gpu_arch: Arguments = []
    """A ROCm lane whose `architecture` is not among these skips it."""
    batch_size: Word | None = None
    """Ignored with a warning, since a server batches by itself."""
    include_path: str | None = None
    """A folder of your tasks, relative to the config. It and the next four keys are not vLLM's."""
    server_args: Arguments = []
    """More options for the server."""
    max_concurrency: int = Field(default=100, gt=0, le=2048)
    """Requests at a time."""
    request_timeout_seconds: Seconds = 1800
    """The time for one request."""
    startup_max_wait_seconds: Seconds = 1200
    """How long the server may take to start."""
    hf_overrides: dict[str, JsonValue] = {}
    """Changes to the model's own config, passed to the server."""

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
