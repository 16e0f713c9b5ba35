"""Run pytest with the recorder, on the vLLM that is installed.

pytest puts a checkout's root on the path, where an uncompiled `vllm` folder would hide the
engine under test. Importing the engine first settles which one the tests get.
"""

import importlib.util
import sys

import pytest

if __name__ == "__main__":
    if importlib.util.find_spec("vllm"):
        importlib.import_module("vllm")
    sys.exit(pytest.main(["-p", "nightowl_recorder", *sys.argv[1:]]))
