"""vLLM's GSM8K config format."""

from pydantic import BaseModel, ConfigDict, Field

from nightowl_base.fields import Arguments, Environment, Fraction, Seconds


class Gsm8kConfig(BaseModel):
    """The defaults are those of vLLM's runner."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    model_name: str = Field(min_length=1)
    accuracy_threshold: Fraction
    num_questions: int = Field(gt=0)
    num_fewshot: int = Field(ge=0)
    tolerance: Fraction = 0.08
    server_args: Arguments = []
    env: Environment = {}
    max_model_len: int | None = Field(default=None, gt=0)  # the older form of server_args
    startup_max_wait_seconds: Seconds = 1200
    gen_prefix: str = ""
    max_tokens: int = Field(default=256, gt=0)
    max_concurrency: int = Field(default=100, gt=0, le=2048)
    request_timeout_seconds: Seconds = 600
    rocm_request_timeout_seconds: Seconds | None = None
    use_chat_completions: bool = False
    fewshot_as_multiturn: bool = False  # Nightowl's own: each example is a turn of a chat
    temperature: float | None = Field(default=0.0, ge=0)
    seed: int | None = 42
    min_acceptance_length: float | None = Field(default=None, ge=1)
    expect_prefix_cache_hits: bool | None = None
    startup_rpc_checks: list[str] = []  # methods of the workers, each of which must find nothing

    def server_arguments(self) -> list[str]:
        arguments = list(self.server_args)
        if self.max_model_len is not None:
            arguments += ["--max-model-len", str(self.max_model_len), "--enforce-eager"]
        if "--trust-remote-code" not in arguments:
            arguments.append("--trust-remote-code")
        return arguments

    def request_timeout(self, *, on_rocm: bool) -> float:
        return (on_rocm and self.rocm_request_timeout_seconds) or self.request_timeout_seconds
