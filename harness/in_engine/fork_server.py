"""Import vLLM once, and fork a server from that state whenever Nightowl asks.

Usage: python fork_server.py GUARDIAN_FILE, with a socket as standard input. It answers `ready`,
or `refused REASON`. Then, for each socket that it is sent, it forks a guardian that serves that
socket, and answers with the guardian's pid. That guardian forks the server in place of starting it.
"""

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import multiprocessing.resource_tracker
import os
import runpy
import signal
import socket
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Any

ENTRY_POINT = "vllm.entrypoints.cli.main"
# What the server, the engine core and the worker import. A release may lack any of them.
IMPORTED_LATER = (
    "vllm.entrypoints.cli.serve",
    "vllm.entrypoints.cli.benchmark.main",
    "vllm.entrypoints.cli.run_batch",
    "vllm.entrypoints.launchers.run_batch",
    "vllm.v1.core.sched.scheduler",
    "vllm.v1.engine.async_llm",
    "vllm.v1.engine.core",
    "vllm.v1.executor.multiproc_executor",
    "vllm.v1.worker.cpu_worker",
)
# vLLM's CPU platform sets these for the children that it spawns, which read them as they import.
CHILDRENS_SETTINGS = {
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_CPP_DYNAMIC_THREADS": "1",
}
# It also preloads these for them: (unless one of these is preloaded, beside this package, this).
CHILDRENS_LIBRARIES = (
    (("libtcmalloc",), "vllm", ("vllm/libs/libtcmalloc*.so*",)),
    (("libomp", "libgomp", "libiomp"), "torch", ("torch.libs/libgomp*.so*", "torch/lib/libgomp*")),
)
_PR_SET_PDEATHSIG = 1
_OMP_PAUSE_SOFT = 1


class BecameServer(BaseException):
    """Raised in the forked server, to leave the guardian's loop with the server's command."""


def preload_libraries() -> None:
    """Start this file again if the libraries that vLLM's workers need are not yet preloaded."""
    preloaded = os.environ.get("LD_PRELOAD", "")
    missing: list[str] = []
    for names, package, patterns in CHILDRENS_LIBRARIES:
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and not any(name in preloaded for name in names):
            site = Path(spec.origin).parents[1]
            missing += [str(path) for pattern in patterns for path in site.glob(pattern)][:1]
    if missing:
        os.environ["LD_PRELOAD"] = ":".join(filter(None, [*missing, preloaded]))
        os.execv(sys.executable, [sys.executable, *sys.argv])


def import_engine() -> str | None:
    """Import vLLM. Returns the reason if the resulting process must not be forked."""
    os.environ.update(CHILDRENS_SETTINGS)
    for name in (ENTRY_POINT, *IMPORTED_LATER):
        try:
            importlib.import_module(name)
        except Exception as error:
            is_absent = isinstance(error, ModuleNotFoundError) and name.startswith(str(error.name))
            if name == ENTRY_POINT or not is_absent:
                return f"importing {name} raised {type(error).__name__}"
    if threading.active_count() > 1:
        return f"importing vLLM starts the thread {threading.enumerate()[-1].name}"
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return "importing vLLM starts the GPU's runtime"
    return None


def fork_children_too() -> None:
    """Have vLLM fork its engine core and workers, which would otherwise import it again."""
    # As under spawning, it must outlive the engine core, or that one's shared memory is leaked.
    multiprocessing.resource_tracker.ensure_running()
    get_context = multiprocessing.get_context
    vars(multiprocessing)["get_context"] = lambda method=None: get_context("fork")
    # vLLM inspects a model's class in a new Python, only so as not to start CUDA in this one.
    if registry := sys.modules.get("vllm.model_executor.models.registry"):
        vars(registry)["_run_in_subprocess"] = lambda inspect: inspect()
    os.register_at_fork(before=end_openmp_threads, after_in_child=apply_openmp_settings)


def end_openmp_threads() -> None:
    """End OpenMP's threads, for which a forked child would wait for ever."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).omp_pause_resource_all(_OMP_PAUSE_SOFT)


def apply_openmp_settings() -> None:
    """Apply the threads and cores that vLLM chose. OpenMP read its variables before the fork."""
    if cores := os.environ.get("GOMP_CPU_AFFINITY"):
        with contextlib.suppress(ValueError, OSError):
            os.sched_setaffinity(0, map(int, cores.split()))
    threads, torch = os.environ.get("OMP_NUM_THREADS", ""), sys.modules.get("torch")
    if torch and threads.isdecimal() and int(threads) != torch.get_num_threads():
        torch.set_num_threads(int(threads))


def fork_server(guardian: Any, request: dict[str, Any], output: int) -> None:
    """Stand in for `Guardian.start`: leave a process as that would, but by forking."""
    if pid := os.fork():
        os.close(output)
        guardian.root = SimpleNamespace(pid=pid)
        guardian.answer("pid", pid)
        return
    os.setsid()
    guardian.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    guardian.channel.close()
    os.close(signal.set_wakeup_fd(-1))
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    os.environ.update(request["environment"] | os.environ)  # with what the import has changed
    raise BecameServer(*request["command"])


def serve_forks(control: socket.socket, guardian_file: str) -> None:
    """Fork a guardian for each socket that arrives, until Nightowl hangs up."""
    plain = runpy.run_path(guardian_file)["Guardian"]
    forking = type("ForkingGuardian", (plain,), {"start": fork_server})
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then collects ended guardians
    gc.freeze()  # so that a collection in a fork copies no page
    control.sendall(b"ready\n")
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if pid := os.fork():
            os.close(descriptors[0])
            control.sendall(b"%d\n" % pid)
            continue
        control.close()
        with contextlib.suppress(ConnectionError, ValueError):  # Nightowl died within a message
            forking(socket.socket(fileno=descriptors[0])).serve()
        os._exit(0)


def wait_to_become_server() -> list[str]:
    """Return a server's arguments, in the process that was forked to be that server."""
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).parent)]
    preload_libraries()
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if reason := import_engine():
        control.sendall(f"refused {reason}\n".encode())
        sys.exit(1)
    try:
        serve_forks(control, sys.argv[1])
    except BecameServer as became:
        return [became.args[0], *became.args[became.args.index("serve") :]]
    sys.exit(0)


if __name__ == "__main__":
    sys.argv = wait_to_become_server()
    fork_children_too()
    sys.exit(sys.modules[ENTRY_POINT].main())
