"""Made-up engine logs, in the shape of real ones."""

from datetime import datetime

_START = (
    "This log is simulated.",
    "Initializing a V1 LLM engine with config: enforce_eager=True, seed=0",
    "Loading safetensors checkpoint shards: 100% Completed",
    "Model loading finished",
)


def _traceback(error: str, *frames: tuple[str, int, str, str]) -> str:
    lines = [
        f'  File "{file}", line {line}, in {name}\n    {code}' for file, line, name, code in frames
    ]
    return "\n".join(["Traceback (most recent call last):", *lines, error])


_STEP = ("vllm/v1/engine/core.py", 412, "step", "output = self.model_executor.execute_model(batch)")
_ILLEGAL_ACCESS = "torch.AcceleratorError: CUDA error: an illegal memory access was encountered"
# One fault, which surfaces wherever the next synchronisation happens to be.
ILLEGAL_ACCESSES = [
    _traceback(_ILLEGAL_ACCESS, _STEP, frame)
    for frame in (
        (
            "vllm/v1/worker/gpu_model_runner.py",
            2871,
            "_to_list",
            "self.transfer_event.synchronize()",
        ),
        ("vllm/model_executor/models/qwen2_moe.py", 188, "forward", "out = shared + routed"),
        ("vllm/v1/sample/sampler.py", 104, "forward", "sampled = logits.argmax(dim=-1)"),
    )
]
OUT_OF_MEMORY = _traceback(
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.31 GiB. GPU 0 has a total "
    "capacity of 22.03 GiB of which 1.12 GiB is free.",
    (
        "vllm/v1/worker/gpu_worker.py",
        301,
        "determine_available_memory",
        "self.model_runner.profile_run()",
    ),
    (
        "vllm/model_executor/models/gemma4_mm.py",
        655,
        "embed_multimodal",
        "return self.vision_tower(pixels)",
    ),
)
FAILED_WAKE = _traceback(
    "RuntimeError: CUDA Error: invalid argument at csrc/cumem_allocator.cpp:187",
    ("vllm/v1/worker/gpu_worker.py", 142, "wake_up", "allocator.wake_up(tags)"),
    ("vllm/device_allocator/cumem.py", 251, "wake_up", "create_and_map(handle)"),
)
NO_PLATFORM = _traceback(
    "RuntimeError: Failed to infer device type, please set the environment variable "
    "`VLLM_LOGGING_LEVEL=DEBUG` to turn on verbose logging to help debug the issue.",
    ("vllm/config/device.py", 58, "__post_init__", "raise RuntimeError("),
)
WRONG_ROTATION = _traceback(
    "AssertionError: Tensor-likes are not close!",
    (
        "tests/kernels/core/test_mrope.py",
        121,
        "test_mrope",
        "torch.testing.assert_close(query, reference)",
    ),
)
WRONG_TOOL = _traceback(
    "AssertionError: the model called no tool",
    ("tests/tool_use/test_parallel.py", 48, "test_tool_calls", "assert choice.message.tool_calls"),
)
UNCORRECTABLE_ECC = _traceback(
    "RuntimeError: CUDA error: uncorrectable ECC error encountered", _STEP
)


def engine_log(crash: str, pid: int, at: datetime) -> str:
    lines = [("INFO", line) for line in _START] + [("ERROR", line) for line in crash.splitlines()]
    return "".join(
        f"(EngineCore pid={pid}) {level} {at:%m-%d %H:%M:%S} {line}\n" for level, line in lines
    )
