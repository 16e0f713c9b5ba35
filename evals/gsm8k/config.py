"""vLLM's GSM8K config format."""

from pydantic import BaseModel, ConfigDict, Field

from nightowl_base.fields import Arguments, Environment, Fraction, Seconds


class Gsm8kConfig(BaseModel):
    """The defaults are those of vLLM's runner."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", protected_namespaces=(), use_attribute_docstrings=True
    )

    model_name: str = Field(min_length=1)
    """The model to serve."""
    accuracy_threshold: Fraction
    """It passes at this accuracy, less `tolerance`. At 0, only completion is judged."""
    num_questions: int = Field(gt=0)
    """Questions to ask."""
    num_fewshot: int = Field(ge=0)
    """Solved examples in each prompt."""
    tolerance: Fraction = 0.08
    """How far accuracy may lie below the threshold."""
    server_args: Arguments = []
    """The server's options."""
    env: Environment = {}
    """Environment variables for the server."""
    max_model_len: int | None = Field(default=None, gt=0)
    """The older form of server_args. It implies --enforce-eager."""
    startup_max_wait_seconds: Seconds = 1200
    """How long the server may take to start."""
    gen_prefix: str = ""
    """Text that each answer is made to begin with."""
    max_tokens: int = Field(default=256, gt=0)
    """The most tokens in an answer."""
    max_concurrency: int = Field(default=100, gt=0, le=2048)
    """Requests at a time."""
    request_timeout_seconds: Seconds = 600
    """The time for one request."""
    rocm_request_timeout_seconds: Seconds | None = None
    """The time for one request on ROCm, if it differs."""
    use_chat_completions: bool = False
    """Send the whole prompt as one chat message."""
    fewshot_as_multiturn: bool = False
    """Send each example as a turn of a chat. This key is Nightowl's own."""
    temperature: float | None = Field(default=0.0, ge=0)
    """Sent with each request."""
    seed: int | None = 42
    """Sent with each request. It also fixes the order in which answers are judged."""
    min_acceptance_length: float | None = Field(default=None, ge=1)
    """The least mean acceptance length of speculative decoding."""
    expect_prefix_cache_hits: bool | None = None
    """Whether the questions must hit the prefix cache, or must not. By default neither is
    checked.
    """
    startup_rpc_checks: list[str] = []
    """Methods to call on the workers, each of which must find nothing."""

    def server_arguments(self) -> list[str]:
        arguments = list(self.server_args)
        if self.max_model_len is not None:
            arguments += ["--max-model-len", str(self.max_model_len), "--enforce-eager"]
        if "--trust-remote-code" not in arguments:
            arguments.append("--trust-remote-code")
        return arguments

    def request_timeout(self, *, on_rocm: bool) -> float:
        return (on_rocm and self.rocm_request_timeout_seconds) or self.request_timeout_seconds
