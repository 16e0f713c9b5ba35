"""What goes wrong around a job's tests: its build, and the runner that it was given."""

from flaky_tracker.diagnosis.rule import Rule, Weight

_SOURCE = r"\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|hip|inl|m|mm|metal|comp|ptx|s)"
_INDEXES = (
    "pypi.", "pythonhosted.", "download.pytorch.org", "github.com", ".anaconda.",
    "ubuntu.com", ".debian.", "docker.io", "ghcr.io", "nvcr.io", "ecr.aws", ".dkr.ecr.",
)  # fmt: skip

# fmt: off
# Only what no commit can bring about. An image that lacks a program or a user is the build's fault.
RUNNER_RULES = (
    Rule("ci_runner", "the runner was lost",
         ("lost communication with the server", "runner has received a shutdown signal",
          "(agent lost)", "Agent was lost", "DUE TO NODE FAILURE", "DUE TO PREEMPTION")),
    Rule("ci_runner", "the container runtime failed",
         ("Cannot connect to the Docker daemon", "trying to connect to the Docker daemon",
          "nvidia-container-cli: initialization error", "nvidia-container-cli: device error",
          "nvidia-container-cli: detection error", "is already in use by container",
          "error gathering device information", "error waiting for container: unexpected EOF")),
    Rule("download", "a package index or a registry cannot be reached", _INDEXES,
         r"(?i)timed out|i/o timeout|handshake timeout|connection (?:reset|refused|broken)"
         r"|could ?n.?t (?:resolve|connect)|failed to connect|failure resolving|max retries"
         r"|(?:error:?|HTTP|status:?) (?:429|50[234])\b|\b50[234] +(?:Bad Gate|Service Un|Gateway)",
         needs_error=True),
)

BUILD_RULES = (
    Rule("build_error", None, ("error",),
         _SOURCE + r"(?::\d+(?::\d+)?|\(\d+(?:,\d+)?\)|, line \d+;) ?:? "
         r"(?:fatal |catastrophic |internal compiler )?error(?: [A-Z]+\d+| #[\w-]+)? *: "
         r"|^\s*error\[E\d+\]: |\berror LNK\d+"),
    Rule("build_error", None,
         ("CMake Error", "undefined reference to", "Undefined symbols for", "ld: cannot find",
          "multiple definition of", "ld: error", "ninja: error", "No rule to make target")),
    Rule("build_error", None, ("fatal", "error"),
         r"^\s*(?:nvcc|ptxas|nvlink) (?:fatal|error) +: "
         r"|^\s*(?:\S*/)?(?:[cg]\+\+|g?cc|cc1\w*|clang\S*|hipcc|icpx): (?:fatal )?error: "
         r"(?!linker command|.* command failed)"),
    Rule("build_error", None,
         ("Could not find a version that satisfies", "have conflicting dependencies",
          "No solution found when resolving", "requires a different Python",
          "Unable to locate package")),
    Rule("build_error", None,
         ("ninja: build stopped", "Failed building ", "Failed to build ", "Could not build wheels",
          "subprocess-exited-with-error", "did not run successfully", "metadata-generation-failed",
          "Error compiling objects", "Error building extension", "Ninja build failed",
          "Configuring incomplete", "linker command failed", "ld returned 1", "failed to solve",
          "No matching distribution", "error: could not compile", "detected in the compilation of"),
         unless=r"(?i)failed to build (?!`|installable|\S+$|\S+ \S+$)",
         weight=Weight.CONSEQUENCE, symptom=True),
)
# fmt: on
