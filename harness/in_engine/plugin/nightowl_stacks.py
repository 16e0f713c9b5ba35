"""A vLLM plugin under which a process that segfaults prints its Python stack.

PYTHONFAULTHANDLER would do that, but tvm_ffi, which xgrammar loads, replaces Python's handler with
one that prints only native frames. vLLM calls its general plugins in each of its processes.
"""

import ctypes
import faulthandler
import signal
import sys


class TvmWatch:
    """An import hook that finds nothing, and acts once tvm_ffi has loaded its library."""

    is_due = True

    def find_spec(self, *_: object) -> None:
        if self.is_due and "tvm_ffi.core" in sys.modules:
            self.is_due = False
            put_python_first()


def put_python_first() -> None:
    """Install Python's handler again, so that it runs first and then calls the one it found."""
    swap = ctypes.CDLL(None).signal
    swap.argtypes, swap.restype = [ctypes.c_int, ctypes.c_void_p], ctypes.c_void_p
    found = swap(signal.SIGSEGV, None)
    faulthandler.disable()
    faulthandler.enable(2)
    pythons = swap(signal.SIGSEGV, None)
    faulthandler.disable()
    if found != pythons:  # or it would call itself for ever
        swap(signal.SIGSEGV, found)
    faulthandler.enable(2)


def keep_python_stacks() -> None:
    if faulthandler.is_enabled():
        sys.meta_path.insert(0, watch := TvmWatch())
        watch.find_spec()
