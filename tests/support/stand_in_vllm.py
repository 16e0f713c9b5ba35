"""A package that stands in for `vllm`: the scripted engine behind vLLM's entry point."""

import sys

from tests.support.engines import SCRIPTED_ENGINE, Journal

ENTRY_POINT = """\
import os, runpy, sys

import vllm

IMPORTED_BY = os.getpid()
with open({imports!r}, "a") as imports:
    imports.write(f"{{IMPORTED_BY}}\\n")
engine = runpy.run_path({engine!r})


class Handler(engine["Handler"]):
    def complete(self, body):
        getattr(vllm, "on_request", id)(body)
        super().complete(body)


def main():
    sys.argv += ["--journal", {journal!r}, *vllm.options(os.getpid() != IMPORTED_BY)]
    engine["main"](handler=Handler)


if __name__ == "__main__":
    main()
"""


def vllm_files(folder, options="[]", on_import=""):
    """The package's files. `options` gives the scripted engine's, and may depend on `forked`."""
    places = {"imports": folder / "imports", "journal": Journal(folder).path}
    places["engine"] = SCRIPTED_ENGINE
    return {
        "vllm/__init__.py": f"{on_import}\ndef options(forked):\n    return {options}\n",
        "vllm/entrypoints/cli/main.py": ENTRY_POINT.format(
            **{k: str(v) for k, v in places.items()}
        ),
    }


def install_vllm(folder, options="[]", on_import=""):
    """Install the package for a Python of its own, and return the matrix's `engine:`."""
    for name, content in vllm_files(folder, options, on_import).items():
        path = folder / "site" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    python = folder / "engine" / "python"
    python.parent.mkdir(exist_ok=True)
    search = f"PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{folder / 'site'}"
    python.write_text(f'#!/bin/sh\n{search} exec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    return {"python": str(python)}


def imports(folder):
    """How often the package has been imported."""
    return len((folder / "imports").read_text().split())
