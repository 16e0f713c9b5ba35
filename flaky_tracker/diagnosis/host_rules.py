"""The faults of the host, the model and the program. On one line, the first rule that fits wins."""

from flaky_tracker.diagnosis.download_rules import DOWNLOAD_RULES
from flaky_tracker.diagnosis.lines import Level
from flaky_tracker.diagnosis.rule import Rule, Weight

_NO_MEMORY = "host out of memory"
_INACCURATE = "accuracy is below its threshold"
_DIFFERENT = "outputs differ from the reference"
_SCORE = r"(?<![a-z])(?:accuracy|acc|score|matches|ppl|perplexity|wer|similarity)(?![a-z.])"
_SEGFAULT = "segmentation fault"
# A program that says so in its own words has caught the error; a fatal one ends a traceback.
_TRIED = r"^(?:Failed to|Unable to|Could not|Cannot) (?:import|load)"

# fmt: off
HOST_RULES = (
    Rule("host_out_of_memory", "too little host memory is free at start-up",
         ("Available memory on node",), r"is less than"),
    Rule("host_out_of_memory", "killed for lack of host memory",
         ("Out of memory: Kill", "invoked oom-killer", "oom-kill:", "oom-kill event",
          "oom_kill event", "OOMKilled", "running low on memory", "ray.exceptions.OutOfMemoryError",
          "RayOutOfMemoryError", "killed due to memory pressure"),
         unless=r'(?i)OOMKilled"?[:=] ?false', symptom=True),
    Rule("host_out_of_memory", _NO_MEMORY,
         ("DefaultCPUAllocator: ", "std::bad_alloc", "Cannot allocate memory", "ArrayMemoryError"),
         unless="static TLS", symptom=True),
    Rule("host_out_of_memory", _NO_MEMORY, ("MemoryError",), r"^MemoryError\b", symptom=True),

    Rule("disk_full", "no space left on device",
         ("No space left on device", "Disk quota exceeded", "not enough space on the disk",
          "database or disk is full", "Not enough disk space")),
    Rule("disk_full", "a file could not be written", ("PytorchStreamWriter failed writing",),
         r"file write failed", symptom=True),
    Rule("disk_full", "too little shared memory",
         ("Insufficient space in /dev/shm", "workers are out of shared memory",
          "caused by insufficient shared memory")),
    Rule("port_in_use", "address already in use",
         ("Address already in use", "Address in use", "EADDRINUSE", "port is already allocated",
          "is used by a process already"),
         unless="NCCL WARN"),  # its status port is optional, and every further job finds it taken

    *DOWNLOAD_RULES,

    Rule("segfault", _SEGFAULT,
         ("Segfault encountered", "Fatal Python error: Segmentation fault", "SIGSEGV received",
          "Segmentation fault (core dumped)", "Caught signal 11",
          "fatal exception: access violation"),
         symptom=True),
    Rule("segfault", _SEGFAULT, ("Segmentation fault", "segfault at "),
         r"(?:^|\d +|: )Segmentation fault(?:$|[:.]|  )|segfault at [0-9a-f]+ ip", symptom=True),
    Rule("segfault", _SEGFAULT, ("SIGSEGV", "Segmentation fault", "segfault"),
         symptom=True, needs_error=True, unless="possible causes|potential root causes"),
    Rule("segfault", _SEGFAULT,
         ("code: -11", "code -11", "status -11", "code: 139", "code 139", "status 139"),
         r"(?:exit ?code|status|with code) ?:? (?:-11|139)\b",
         symptom=True, lowest_level=Level.WARNING),

    Rule("weight_loading", None,
         ("weights were not initialized from checkpoint", "Missing key(s) in state_dict",
          ": copying a param with shape")),
    Rule("weight_loading", None,
         ("There is no module or parameter named", "Attempted to load weight", "size mismatch for ",
          "Cannot find any model weights", "SafetensorError", "Error while deserializing header",
          "Unexpected key(s) in state_dict", "not aligned with the quantized weight shape",
          "Unknown quantization method", "does not match the quantization method",
          "Cannot find the config file for", "PytorchStreamReader failed", "Weight input_size_per_",
          "Weight output_size_per_", "by weight quantization block",
          "Error(s) in loading state_dict",
          "Failed to find a kernel that can implement", "Unable to load weights from",
          "safetensors archive passed at", "Error no file named ",
          "is not supported for the current GPU"),
         needs_error=True),
    Rule("weight_loading", None, ("KeyError: ",),
         r"KeyError: ['\"][\w.]+\.(?:\w*weight\w*|\w*bias|qzeros|\w*scales?|g_idx)\b"),

    Rule("import_error", "no module named {module}", ("No module named",),
         r"No module named (?P<module>'?[\w.]+'?)", unless=_TRIED),
    Rule("import_error", "undefined symbol {symbol}", ("undefined symbol: ",),
         r"undefined symbol: (?P<symbol>\w+)", unless=_TRIED),
    Rule("import_error", "cannot load {library}", ("cannot open shared object file",),
         r"(?P<library>[\w.+-]+): cannot open shared", unless=f"{_TRIED}|ld.so: object|NCCL INFO"),
    Rule("import_error", None,
         ("ImportError: ", "ModuleNotFoundError: ", "PackageNotFoundError: ", "DLL load failed",
          "' not found (required by", "operator torchvision::nms does not exist",
          "'_OpNamespace' '_", "Failed to load dynamic shared library",
          "Could not load this library", "error while loading shared libraries"),
         unless=_TRIED),

    # Any other exception inside a weight loader means that the checkpoint does not fit.
    Rule("weight_loading", None, ("Error",),
         r"^(?:Key|Assertion|Value|Runtime|Index|Attribute|Type)Error\b",
         stack=r"in (?:_?load_\w*weights?|\w*weight_loader\w*|_load_w\d+"
               r"|process_weights_after_loading|create_weights)\b"),

    Rule("accuracy", _INACCURATE, ("accuracy",),
         r"(?i)accuracy\W+(?:[\d.]+%? )(?:is )?(?:too low|below)", weight=Weight.VAGUE),
    Rule("accuracy", _INACCURATE,
         ("accuracy", "metric too low", "exact_match", "measured"),
         r"(?i)too low|(?:accuracy|exact_match).{0,80}(?:below|less than|lower than|dropped| < )"
         r"|Expected:? [\d.]+ *\| *Measured|^AssertionError: .*(?:accuracy|exact_match)",
         weight=Weight.VAGUE, needs_error=True),
    Rule("accuracy", _INACCURATE, ("assert",), r"^(?:AssertionError|assert )",
         stack=r"assert .*(?:accuracy|measured_value|measured_metric|exact_match)"
               rf"|assert .*{_SCORE}.* [<>]=? |assert(?:Greater|Less)\w*\(.*{_SCORE}",
         weight=Weight.VAGUE),
    Rule("accuracy", _INACCURATE, ("threshold",),
         r"^AssertionError: .*\b(?:below|under) (?:the )?threshold",
         unless="(?i)throughput|memory|tok(?:en)?s?/s", weight=Weight.VAGUE),
    Rule("accuracy", _DIFFERENT,
         ("Tensor-likes are not close", "Scalars are not close", "Not equal to tolerance"),
         weight=Weight.VAGUE, symptom=True),
    Rule("accuracy", _DIFFERENT, ("assert",), r"^(?:AssertionError|assert )",
         stack=r"assert (?:torch|np)\.allclose|in check_(?:logprobs_close|outputs_equal)",
         weight=Weight.VAGUE, symptom=True),

    Rule("timeout", "the engine did not start in time",
         ("Timed out waiting for engine", "failed to start in time", "failed to start within"),
         weight=Weight.VAGUE, symptom=True),
    Rule("timeout", "the engine stopped answering",
         ("RPC call to ", "Engine iteration timed out", "Watchdog timeout (",
          "t get a response from detokenizer"),
         r"(?i)timed out|timeout|detokenizer", weight=Weight.VAGUE, symptom=True),
    Rule("timeout", "the time limit was reached",
         ("Failed: Timeout", "+ Timeout +", "DUE TO TIME LIMIT", "TimeoutExpired: ",
          "exceeded the maximum execution time", "Timeout (0:"),
         weight=Weight.VAGUE, symptom=True),
    Rule("timeout", None, ("timed out", "timeout", "deadline exceeded"),
         r"(?i)timed out|deadline exceeded|^[\w.]*Timeout(?:Error)?\b(?!=)",
         weight=Weight.VAGUE, symptom=True, needs_error=True),
)

# These say that something died, not why. They give the diagnosis only when nothing else does.
ENGINE_DEATH = Rule(
    "unknown", "the engine died without stating a cause",
    ("EngineDeadError", "EngineCore encountered", "Executor failed", "died unexpectedly",
     "Engine core initialization failed", "WorkerProc initialization failed",
     "WorkerProc failed to start", "EngineCore failed to start", "WorkerProc hit an exception",
     "Engine process failed to start", "Server exited unexpectedly", "EngineGenerateError",
     "Background loop has errored", "Received sigquit from a child", "RuntimeError: cancelled",
     "ActorDiedError", "Server process exited", "A worker died or was killed"),
    weight=Weight.CONSEQUENCE, symptom=True)
# It repeats the worker's message, which is all that is left when the worker's own log is lost.
RELAYED_EXCEPTION = Rule("unknown", None, ("Worker failed with error",), weight=Weight.EXCEPTION)
CONSEQUENCES = (
    RELAYED_EXCEPTION,
    ENGINE_DEATH,
    Rule("unknown", None,
         ("Internal Server Error", "InternalServerError", "Connection refused",
          "APIConnectionError", "ServerDisconnectedError", "RemoteDisconnected",
          "Cannot connect to host", "BrokenPipeError", "CalledProcessError", "ChildFailedError",
          "ProcessExitedException", "failed when called with args", "CancelledError", "EOFError"),
         r"^[\w.]+(?:Error|Exception|Disconnected)\b", weight=Weight.CONSEQUENCE, symptom=True),
    Rule("unknown", None, ("Killed", "(core dumped)", "Fatal Python error"),
         r"(?:^|\d +)Killed(?:$|  )|\(core dumped\)|Fatal Python error",
         weight=Weight.CONSEQUENCE, symptom=True),
)
# fmt: on
