"""Plants the faults of this folder's tables in vLLM, as each of its modules is imported.

Python runs this file in every process of an engine that has the folder on PYTHONPATH. No installed
file changes. A fault acts only while the file that PLANTED_FAULT_FILE names holds its name, and
then leaves a mark beside that file, to show that the traffic has reached it. While the file holds
`watch`, every fault leaves its mark and none acts.

A row puts its `code` before a statement, to run `when` a condition holds. `before` leads to that
statement: each entry is the beginning of a line, looked for from the entry before it.
"""

import ctypes
import os
import sys
import textwrap
import time
import tomllib
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

WATCH = "watch"
STALE_SECONDS = 0.05  # the switch is asked in every layer of every step


def read_table(path):
    return tomllib.loads(path.read_text())


def with_faults(source, rows):
    """The source of one module, with the code of its rows put in."""
    lines = source.splitlines(keepends=True)
    additions = [""] * len(lines)
    for name, row in rows.items():
        at = -1
        for start in row["before"]:
            later = range(at + 1, len(lines))
            at = next((n for n in later if lines[n].lstrip().startswith(start)), None)
            if at is None:
                raise LookupError(f"{name}: {row['file']} no longer holds {start!r}")
        code, when = row["code"].strip() + "\n", row.get("when", "True")
        guard = f"if _planted.is_on({name!r}) and ({when}) and _planted.strikes({name!r}):\n"
        margin = " " * (len(lines[at]) - len(lines[at].lstrip()))
        additions[at] += textwrap.indent(guard + textwrap.indent(code, "    "), margin)
    return "".join(addition + line for addition, line in zip(additions, lines, strict=True))


class Switch:
    """What planted code knows as `_planted`."""

    def __init__(self, path):
        self._path = path
        self._names = []
        self._read_at = -STALE_SECONDS
        self._calls = 0
        self.repairs = []  # run when the switch changes, so that no damage outlives its fault

    def is_on(self, name):
        if time.monotonic() - self._read_at > STALE_SECONDS:
            names, self._read_at = self._path.read_text().split(), time.monotonic()
            while names != self._names and self.repairs:
                self.repairs.pop()()
            self._names = names
        return name in self._names or WATCH in self._names

    def strikes(self, name):
        self._path.with_name(f"{name}.reached").touch()
        return name in self._names

    def one_in(self, period):
        """Stands for a race, which is lost now and then."""
        self._calls += 1
        return self._calls % period == 0

    def segfault(self):
        ctypes.string_at(0)

    def apart(self, batch, requests, *tests):
        """Whether the batch holds, for each test, another request that meets it."""
        chosen = [set()]
        for test in tests:
            fitting = [name for name in batch.req_ids if test(requests[name])]
            chosen = [taken | {name} for taken in chosen for name in fitting if name not in taken]
        return bool(chosen)


class PlantingLoader(SourceFileLoader):
    def __init__(self, name, path, rows, switch):
        super().__init__(name, path)
        self._rows, self._switch = rows, switch

    def get_code(self, fullname):
        # Past the bytecode cache, which must neither hide a fault nor keep one.
        return compile(with_faults(self.get_source(fullname), self._rows), self.path, "exec")

    def exec_module(self, module):
        module._planted = self._switch
        super().exec_module(module)


class PlantingFinder:
    def __init__(self, switch):
        self._switch = switch
        self._rows = {}
        for table in sorted(Path(__file__).parent.glob("*.toml")):
            for name, row in read_table(table).items():
                module = "vllm." + row["file"].removesuffix(".py").replace("/", ".")
                self._rows.setdefault(module, {})[name] = row

    def find_spec(self, name, path, target=None):
        if name not in self._rows:
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = PlantingLoader(name, spec.origin, self._rows[name], self._switch)
        return spec


if __name__ == "sitecustomize" and (switch_file := os.environ.get("PLANTED_FAULT_FILE")):
    sys.meta_path.insert(0, PlantingFinder(Switch(Path(switch_file))))
