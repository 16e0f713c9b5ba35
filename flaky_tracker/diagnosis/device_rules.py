"""The faults of GPUs and of the links between them. On one line, the first rule that fits wins."""

from flaky_tracker.diagnosis.lines import Level
from flaky_tracker.diagnosis.rule import Rule, Weight

_IMA = "illegal memory access"
_NO_MEMORY = "device out of memory"
_IN_A_KERNEL = r"(?:thread: \[[\d, ]+\]|Device-side) [Aa]ssertion [`']"
# What cudaGetErrorString and hipGetErrorString say, and no other library does.
_DEVICE_CAUSES = (
    "invalid configuration argument", "invalid device function", "invalid device ordinal",
    "invalid resource handle", "misaligned address", "an illegal instruction was encountered",
    "too many resources requested for launch", "busy or unavailable", "unsupported toolchain",
    "device kernel image is invalid", "operation not permitted when stream is capturing",
    "operation failed due to a previous error during capture",
)  # fmt: skip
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
         ("uncorrectable NVLink error", "cudaErrorNvlinkUncorrectable")),
    # CUDA's error 226. Its first cause is a bad access by software, and hardware only its second.
    Rule("device_error", "device error: invalid access of peer GPU memory",
         ("Invalid access of peer GPU memory", "cudaErrorContained"), symptom=True),
    # From NVIDIA's Xid catalogue: memory, NVLink and GSP faults. 13, 31 and 43 are a program's.
    Rule("hardware", "Xid {xid}", ("NVRM: Xid",),
         r"Xid \([^)]*\): (?P<xid>48|64|74|9[45]|119|120),", lowest_level=Level.INFO),
    Rule("hardware", "the GPU needs a reset", ("GPU requires reset",)),
    # CUDA's error 802: the service that sets up NVSwitch is not running.
    Rule("hardware", "the GPUs' fabric is not ready",
         ("system not yet initialized", "cudaErrorSystemNotReady"), needs_error=True),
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
    # The same fault, as each vendor's driver reports it in the kernel's log.
    Rule("illegal_memory_access", _IMA, ("page fault (src_id", "NVRM: Xid"),
         r"page fault \(src_id|Xid \([^)]*\): 31,", symptom=True),

    Rule("device_assert", "device assertion failed in {file}", ("Assertion `", "assertion `"),
         r"(?P<file>\w+)\.(?:cuh?|hip):.*" + _IN_A_KERNEL + "(?:false|0)[`'] failed"),
    Rule("device_assert", "device assertion `{check}` failed",
         ("Assertion `", "assertion '"), _IN_A_KERNEL + "(?P<check>.*)[`'] failed"),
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
         ("Free memory on device", "memory capacity is unbalanced"),
         r"is less than|Error: .*unbalanced"),
    Rule("out_of_memory", "the engine's token pool ran out", ("out of memory",),
         r"Error: (?:Prefill|Decode) out of|Try to lower your batch size"),
    Rule("out_of_memory", "the workspace is too small for {buffer}", ("in AlignedAllocator",),
         r"memory for (?P<buffer>\w+)"),
    Rule("out_of_memory", KV_CACHE_TOO_SMALL,
         ("No available memory for the cache blocks", "larger than the available KV cache",
          "tokens that can be stored in KV cache", "Not enough memory. Please try to increase",
          "leave no GPU memory for the KV cache")),

    Rule("platform_detection", "no device was found",
         ("Failed to infer device type", "No CUDA GPUs are available", "No HIP GPUs are available",
          "Found no NVIDIA driver", "-capable device is detected", "No accelerator (CUDA",
          "Device string must not be empty", "0 active drivers", "Unknown runtime environment",
          "you might not have a CUDA gpu", "NVMLError_DriverNotLoaded",
          "could not select device driver")),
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
    # WARN is the only level at which NCCL reports; most of its warnings are survived.
    Rule("collective", "NCCL error: {cause}", ("NCCL WARN",),
         r"NCCL WARN (?P<cause>Error while \w+ (?:to )?shared memory|(?i:cuda|hip) failure)",
         unless="No space left", weight=Weight.VAGUE, symptom=True),
    Rule("collective", None,
         ("NCCL error", "RCCL error", "ncclInternalError", "ncclSystemError", "ncclRemoteError",
          "ncclUnhandledCudaError", "ncclInvalidUsage", "NCCL communicator was aborted",
          "DistBackendError:", "DistStoreError:", "DistNetworkError:", "gloo::",
          "watchdog thread terminated with exception", "ncclComm ",
          "is setting up NCCL communicator", "failed to pass monitoredBarrier"),
         unless=r"(?i)already in use|EADDRINUSE|(?:CUDA|HIP) error: |No space left|^frame #",
         weight=Weight.VAGUE, needs_error=True),

    Rule("device_error", "no kernel image for this device in {kernel}",
         ("no kernel image is available",), r"(?P<kernel>\w+) failed with error"),
    Rule("device_error", "no kernel image for this device",
         ("no kernel image is available", "hipErrorNoBinaryForGpu")),
    Rule("device_error", "no kernel image for this device in {kernel}",
         ("with arguments from the 'CUDA' backend",), r"Could not run '(?P<kernel>[\w:.]+)'"),
    # A library call or a launch also fails when an earlier kernel has spoilt the context.
    Rule("device_error", "{status}",
         ("BLAS_STATUS_", "CUDNN_STATUS_", "CUSOLVER_STATUS_", "HSA_STATUS_ERROR", "CUDA_ERROR_",
          "CUDBG_EXCEPTION_", "miopenStatus"),
         r"(?P<status>\b(?:[A-Z]+_STATUS|CUDA_ERROR|CUDBG_EXCEPTION)_(?!SUCCESS)[A-Z_]+"
         r"|miopenStatus\w+)", weight=Weight.VAGUE, symptom=True, needs_error=True),
    Rule("device_error", "device error: {cause}", ("unspecified launch failure", "GPU Hang"),
         r"(?P<cause>unspecified launch failure|GPU Hang)", weight=Weight.VAGUE, symptom=True),
    Rule("device_error", "device error: {cause}", _DEVICE_CAUSES,
         f"(?P<cause>{'|'.join(_DEVICE_CAUSES)})", unless="(?i)resource busy",
         symptom=True, needs_error=True),
    Rule("device_error", "device error: {cause} in {kernel}", ("invalid argument",),
         r"(?P<kernel>[A-Z]\w+) failed with error(?: code)?:? (?P<cause>invalid argument)"),
    Rule("device_error", None,
         ("no kernel found to launch", "the CUTLASS kernel", "cutlass error"),
         r"(?i)no kernel found|failed to|cutlass error:", weight=Weight.VAGUE),
    Rule("device_error", "device error: {cause}",
         ("CUDA error", "HIP error", "CUDA driver error", "CUDA runtime error", "Error [CUDA]",
          "Error [HIP]"),
         r"(?i)(?:(?:CUDA|HIP)(?: driver| runtime)? error(?: \S+:\d+| at \S+| \(\d+\) )?"
         r"|\[(?:CUDA|HIP)\])"
         r"(?:: | ')(?:Code: \d+, Messs?age: )?(?P<cause>[a-z][\w -]*?)(?= at \S*[/.]|[^\w -]|$)",
         unless=r"(?i)error: no(?:ne| error)\b", symptom=True),
    Rule("device_error", None,
         ("AcceleratorError:", "OutOfResources:", "CUDA error", "HIP error", "cudaError",
          "hipError", "PTXASError"),
         r"^[\w.]+(?:Error|OutOfResources): ", weight=Weight.VAGUE),
)
# fmt: on
