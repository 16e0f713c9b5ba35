"""What native code says as it gives up, and the exceptions that only report another's failure."""

from flaky_tracker.diagnosis.rule import Rule, Weight

_RAISED = r"^\s*(?:[\w.]+(?:Error|Exception)\b|what\(\))"
_A_PROGRAM = r"(?:sub)?process|worker|server|child|command|job|test|rank|engine|executor|scheduler"
_ENDED = r"failed|died|crashed|exited|terminated|is dead|killed"
_AND_NO_MORE = (
    r"(?: unexpectedly| abruptly| to (?:start|launch|initiali[sz]e)| during [\w ]+| \(.*\)"
    r"| with (?:[\w-]+ ){0,2}(?:code|status|signal|exitcode)[ :=]*-?\w+)*\W*(?:$|\. )"
)
_LOOK_ELSEWHERE = (
    r"\b(?:see|check) (?:the |server |previous )*(?:logs?|above|errors? above)\b"
    r"|maximum number of retries|returned non-zero|processes failed"
)

# fmt: off
PROGRAM_RULES = (
    Rule("timeout", "the time limit was reached", ("Timeout +",), r"^Timeout \+",
         weight=Weight.VAGUE, symptom=True),
    Rule("out_of_memory", "device out of memory",
         ("ErrorOutOfDeviceMemory", "CommandBufferCallbackErrorOutOfMemory", "OUT_OF_DEVICE_MEMORY",
          "RESOURCE_EXHAUSTED: "), r"(?i)memory|allocat", symptom=True),
    Rule("device_error", "device error: the device was lost", ("DeviceLost", "DEVICE_LOST"),
         weight=Weight.VAGUE, symptom=True),
    Rule("device_error", None, ("BLAS error", "MIOpen Error", "cuDNN error", "SYCL error"),
         r"(?i)(?:BLAS|MIOpen|cuDNN|SYCL) error: \S"),
    Rule("weight_loading", None, ("error loading model",), r"error loading model[\w ]*: \S"),

    Rule("segfault", "the heap or the stack is corrupt",
         ("double free", "free(): ", "malloc(): ", "realloc(): ", "munmap_chunk(): ",
          "corrupted size vs", "corrupted double-linked", "stack smashing detected",
          "pointer being freed was not"), symptom=True),
    Rule("segfault", "segmentation fault", ("Segmentation fault",),
         r"(?i)(?:signal|zsh):? (?:11\W+)?segmentation fault", symptom=True),
    Rule("segfault", "{sanitizer}: {error}", ("Sanitizer: ",),
         r"ERROR: (?P<sanitizer>AddressSanitizer): (?P<error>[\w-]+)", symptom=True),
    Rule("exception", None,
         ("assert", "Check failed", "panicked at", "LLVM ERROR", "uncaught exception",
          "fatal error", "UNREACHABLE executed", "panic: "),
         r"\b[A-Z]+_ASSERT(?:: |\(.*\) failed)|Assertion [`'].*' failed|[Aa]ssertion failed[:!]"
         r"|Check failed: |thread .* panicked at|^LLVM ERROR: |uncaught exception of type"
         r"|\.(?:c|cc|cpp|cu|cuh|m):\d+: fatal error$|UNREACHABLE executed|^panic: ",
         unless=_RAISED + r"|error: static"),
    Rule("exception", None, (": Failure",), r"\.(?:cc|cpp|cu):\d+: Failure$",  # gtest's
         weight=Weight.ERROR_LINE, symptom=True),
)

# ggml aborts with a message of any wording, so this one is known by what follows it.
LAST_NATIVE_WORDS = Rule("exception", None, (), later=True)
# SGLang's, like vLLM's, stand above the traceback of their cause.
SCHEDULER_DEATH = Rule(
    "unknown", "the engine died without stating a cause",
    ("Scheduler hit an exception", "Manager hit an exception", "Controller hit an exception",
     "Client hit an exception", "Engine background task failed"),
    weight=Weight.CONSEQUENCE, symptom=True)
WRAPPERS = (
    Rule("unknown", None, ("Error", "Exception", "Failed"),
         rf"(?i)^[\w.]+: (?:[^:]*\b(?:{_A_PROGRAM}).{{0,200}}\b(?:{_ENDED}){_AND_NO_MORE}"
         rf"|.*(?:{_LOOK_ELSEWHERE}))|assert 5\d\d == 200",
         unless=r"^(?!AssertionError: assert 5|assert 5|(?:[\w.]*\.)?(?:RuntimeError|Exception"
                r"|Failed|\w*(?:Process|Worker|Server|Pool|Retry)\w*): )",
         weight=Weight.CONSEQUENCE, symptom=True),
    Rule("unknown", None,
         ("Aborted", "Abort trap", "Illegal instruction", "Bus error", "Floating point exception",
          "terminate called", "MPI_ABORT was invoked", "exited on signal",
          "Received cancellation signal", "The operation was canceled"),
         r"(?:^|\d +|zsh: )(?i:Aborted|Abort trap|Illegal instruction|Bus error"
         r"|Floating point exception)(?:$|: \d|  )|terminate called (?:without|recursively)"
         r"|MPI_ABORT was|exited on signal|cancellation signal|was canceled",
         weight=Weight.CONSEQUENCE, symptom=True),
)
# fmt: on
