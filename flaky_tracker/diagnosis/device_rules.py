"""The faults of GPUs and of the links between them. On one line, the first rule that fits wins."""

from flaky_tracker.diagnosis.lines import Level
from flaky_tracker.diagnosis.rule import Rule, Weight

_IMA = "illegal memory access"
_NO_MEMORY = "device out of memory"
KV_CACHE_TOO_SMALL = "too little memory is left for the KV cache"

# fmt: off
DEVICE_RULES = (
    Rule("hardware", "uncorrectable ECC error",
         ("uncorrectable ECC error", "cudaErrorECCUncorrectable", "ECC_UNCORRECTABLE",
          "hipErrorECCNotCorrectable", "uncorrectable hardware error", "double bit ECC error"),
         unless=r"(?i)\b(?:no|0) (?:uncorr|double)|errors?\s*[:=]\s*(?:0|N/A)\s*$"),
    Rule("hardware", "the GPU has fallen off the bus",
         ("fallen off the bus", "GPU is lost", "GpuIsLost",
          "Unable to determine the device handle for")),
    Rule("hardware", "uncorrectable NVLink error",
         ("uncorrectable NVLink error", "cudaErrorNvlinkUncorrectable",
          "over nvlink or a hardware error")),
    # From NVIDIA's Xid catalogue: memory, NVLink and GSP faults. 13, 31 and 43 are a program's.
    Rule("hardware", "Xid {xid}", ("NVRM: Xid",),
         r"Xid \([^)]*\): (?P<xid>48|64|74|9[45]|119|120),", lowest_level=Level.INFO),
    Rule("hardware", "the GPU needs a reset", ("GPU requires reset",)),
    Rule("hardware", "the driver and its library differ in version",
         ("Driver/library version mismatch",)),

    # Destructors report the fault as a warning, and at times nothing else does.
    Rule("illegal_memory_access", _IMA,
         ("an illegal memory access was encountered", "Memory access fault by GPU"),
         symptom=True, lowest_level=Level.WARNING),
    Rule("illegal_memory_access", _IMA,
         ("MEMORY_APERTURE_VIOLATION", "HSA_STATUS_ERROR_MEMORY_FAULT", "Warp Illegal Address",
          "Lane Illegal Address", "Warp Out-of-range Address", "Warp MMU Fault",
          "CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS", "CUDBG_EXCEPTION_LANE_ILLEGAL_ADDRESS",
          "CUDBG_EXCEPTION_DEVICE_ILLEGAL_ADDRESS", "CUDBG_EXCEPTION_WARP_OUT_OF_RANGE_ADDRESS",
          "CUDBG_EXCEPTION_WARP_MMU_FAULT", "Invalid __global__ ", "Invalid __shared__ ",
          "Invalid __local__ "),
         symptom=True),
    Rule("illegal_memory_access", _IMA,
         (_IMA, "cudaErrorIllegalAddress", "hipErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS"),
         symptom=True, needs_error=True),

    Rule("device_assert", "device assertion `{check}` failed", ("Assertion `", "assertion '"),
         r"(?:thread: \[[\d, ]+\]|Device-side) [Aa]ssertion [`'](?P<check>.*)[`'] failed"),
    Rule("device_assert", "device-side assert triggered",
         ("device-side assert triggered", "CUDBG_EXCEPTION_WARP_ASSERT"),
         weight=Weight.VAGUE, symptom=True),

    Rule("out_of_memory", _NO_MEMORY,
         ("CUDA out of memory", "HIP out of memory", "PU out of memory", "torch.OutOfMemoryError:",
          "cuda.OutOfMemoryError:", "CUBLAS_STATUS_ALLOC_FAILED", "HIPBLAS_STATUS_ALLOC_FAILED",
          "CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory", "cudaErrorMemoryAllocation"),
         unless="(?i)CPU out of", symptom=True),
    Rule("out_of_memory", _NO_MEMORY, ("out of memory",), r"(?i)cuda|\bhip|\bGPU|nccl",
         unless=r"(?i)kill|host memory|\bnode\b", symptom=True, needs_error=True),
    Rule("out_of_memory", "too little device memory is free at start-up",
         ("Free memory on device",), r"is less than"),
    Rule("out_of_memory", KV_CACHE_TOO_SMALL,
         ("No available memory for the cache blocks", "larger than the available KV cache",
          "tokens that can be stored in KV cache", "Not enough memory. Please try to increase",
          "leave no GPU memory for the KV cache")),

    Rule("platform_detection", "no device was found",
         ("Failed to infer device type", "No CUDA GPUs are available", "No HIP GPUs are available",
          "Found no NVIDIA driver", "-capable device is detected", "No accelerator (CUDA",
          "Device string must not be empty", "0 active drivers", "Unknown runtime environment")),
    Rule("platform_detection", "no device was found", ("UnspecifiedPlatform",), needs_error=True),
    Rule("platform_detection", None, ("expected platform", "wrong platform"), needs_error=True),
    Rule("platform_detection", "the build does not fit the platform",
         ("Torch not compiled with CUDA enabled", "Only one platform plugin can be activated",
          "NVIDIA driver on your system is too old", "driver version is insufficient")),

    Rule("collective", "a collective timed out",
         ("caught collective operation timeout", "NCCL watchdog timeout",
          "NCCL operations have failed or timed out"),
         weight=Weight.VAGUE, symptom=True),
    Rule("collective", "NCCL error: {cause}", ("NCCL error", "RCCL error"),
         r"(?P<cause>unhandled (?:cuda|system|hip) error|internal error|invalid (?:usage|argument)"
         r"|remote process exited)", weight=Weight.VAGUE, symptom=True),
    Rule("collective", "Gloo lost a peer", ("gloo/transport", "Gloo connectFullMesh failed"),
         r"(?i)closed|reset|refused|timed out|failed", unless="already in use",
         weight=Weight.VAGUE, symptom=True, needs_error=True),
    Rule("collective", None,
         ("NCCL error", "RCCL error", "ncclInternalError", "ncclSystemError", "ncclRemoteError",
          "ncclUnhandledCudaError", "ncclInvalidUsage", "NCCL communicator was aborted",
          "DistBackendError:", "DistStoreError:", "DistNetworkError:", "gloo::",
          "watchdog thread terminated with exception", "ncclComm "),
         unless=r"(?i)already in use|EADDRINUSE|(?:CUDA|HIP) error: |No space left|^frame #",
         weight=Weight.VAGUE, needs_error=True),

    Rule("device_error", "no kernel image for this device",
         ("no kernel image is available", "hipErrorNoBinaryForGpu")),
    # A library call or a launch also fails when an earlier kernel has spoilt the context.
    Rule("device_error", "{status}",
         ("BLAS_STATUS_", "CUDNN_STATUS_", "CUSOLVER_STATUS_", "HSA_STATUS_ERROR", "CUDA_ERROR_",
          "CUDBG_EXCEPTION_", "miopenStatus"),
         r"(?P<status>\b(?:[A-Z]+_STATUS|CUDA_ERROR|CUDBG_EXCEPTION)_(?!SUCCESS)[A-Z_]+"
         r"|miopenStatus\w+)", weight=Weight.VAGUE, symptom=True, needs_error=True),
    Rule("device_error", "device error: {cause}", ("unspecified launch failure", "GPU Hang"),
         r"(?P<cause>unspecified launch failure|GPU Hang)", weight=Weight.VAGUE, symptom=True),
    Rule("device_error", "device error: {cause}",
         ("CUDA error", "HIP error", "CUDA driver error", "CUDA runtime error", "Error [CUDA]",
          "Error [HIP]"),
         r"(?i)(?:(?:CUDA|HIP)(?: driver| runtime)? error(?: \S+:\d+| at \S+)?|\[(?:CUDA|HIP)\])"
         r"(?:: | ')(?:Code: \d+, Messs?age: )?(?P<cause>[a-z][\w -]*?)(?= at \S*[/.]|[^\w -]|$)",
         unless=r"(?i)error: no(?:ne| error)\b", symptom=True),
    Rule("device_error", None,
         ("AcceleratorError:", "OutOfResources:", "CUDA error", "HIP error", "cudaError",
          "hipError", "PTXASError"),
         r"^[\w.]+(?:Error|OutOfResources): ", weight=Weight.VAGUE),
)
# fmt: on
