"""Real vLLM with faults that a file switches, so that one start serves them all.

`python -m tests.support.planted_vllm FOLDER [SERVER ARGUMENTS]` serves until it is interrupted.
"""

import json
import sys
import time
from pathlib import Path

from evals.completions import complete
from tests.support.planted.sitecustomize import STALE_SECONDS, WATCH, read_table
from tests.support.real import PRESSURE, RealServer

TABLES = Path(__file__).with_name("planted")
OPEN_FAULTS = read_table(TABLES / "open.toml")
HELD_OUT_FAULTS = read_table(TABLES / "held_out.toml")
FAULTS = OPEN_FAULTS | HELD_OUT_FAULTS


def planted_environment(switch_file, *names):
    """The variables under which vLLM has the faults; the named ones are switched on."""
    assert set(names) <= {WATCH, *FAULTS}, f"there is no such fault among {names}"
    switch_file.write_text(" ".join(names))
    return {"PYTHONPATH": str(TABLES), "PLANTED_FAULT_FILE": str(switch_file)}


class PlantedServer(RealServer):
    def __init__(self, folder, arguments=PRESSURE, environment=None, **options):
        folder.mkdir(parents=True, exist_ok=True)
        self.switch_file = folder / "fault"
        planted = planted_environment(self.switch_file) | {"VLLM_SERVER_DEV_MODE": "1"}
        super().__init__(folder, arguments, planted | (environment or {}), **options)

    def switch(self, *names):
        """Leave only these faults on, and nothing of the ones before in the cache."""
        self._set()
        complete(self.client(), "One, two", 120, max_tokens=1)  # each process makes its repairs
        deadline = time.monotonic() + 60
        while not json.loads(self.client().request("POST", "/reset_prefix_cache"))["success"]:
            assert time.monotonic() < deadline, "the engine still holds blocks"
            time.sleep(0.2)
        self.reached()
        self._set(*names)

    def reached(self):
        """The faults whose conditions a request has met since the last switch or call."""
        marks = list(self.switch_file.parent.glob("*.reached"))
        for mark in marks:
            mark.unlink()
        return {mark.stem for mark in marks}

    def _set(self, *names):
        planted_environment(self.switch_file, *names)
        time.sleep(2 * STALE_SECONDS)


if __name__ == "__main__":
    with PlantedServer(Path(sys.argv[1]).absolute(), (*PRESSURE, *sys.argv[2:])) as server:
        print(f"{server.url} has the fault that is named in {server.switch_file}", flush=True)
        while True:
            server.check_alive()
            time.sleep(2)
