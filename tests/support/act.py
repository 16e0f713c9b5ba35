"""Run the generated GitHub workflows under `act`. Usage: python -m tests.support.act ACT FOLDER

Start it in a network namespace of its own. It writes what it saw to FOLDER/seen.json.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from flaky_tracker.home import Home
from flaky_tracker.store import open_store
from harness.fleet.history import fetch_history
from harness.matrix.ci_keys import HistoryKeys
from tests.support.ci_services import github_api
from tests.support.cli import PROGRAM, REPOSITORY, sealed_environment
from tests.support.fleet import Fleet, shell_check
from tests.support.web_services import chat

ACTIONS = Path(__file__).with_name("actions")
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def bring_up_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "act must have only loopback"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


class JobsThatUploaded:
    """act has no API, so a lane's job counts as completed once its results are in the store."""

    def __init__(self, store):
        self.store = store

    def __len__(self):
        return len(self[:])

    def __getitem__(self, part):
        names = (path.name.split("-")[-1].split(".") for path in self.store.glob("*-results-*"))
        jobs = (f"nightowl-lane-{lane} ({shard})" for lane, shard, _ in names)
        return [{"name": name, "status": "completed"} for name in jobs][part]


def run_workflow(act, fleet, number, name, *options, **variables):
    folder = fleet.folder / f"run-{number}"
    (folder / "served").mkdir(parents=True)
    store = folder / "artifacts"
    with github_api(JobsThatUploaded(store), []) as api, chat() as (url, texts):
        program = (
            f"env PYTHONPATH={REPOSITORY} {sys.executable} -Pm tests.support.stand_in_artifacts"
        )
        variables |= {"STAND_IN_ARTIFACTS": store, "STAND_IN_ARTIFACTS_PROGRAM": program}
        variables |= api | {"GITHUB_RUN_ID": number}
        command = [
            *(act, "workflow_dispatch", "--workflows", f"ci/pipelines/{name}", "--json", *options),
            *("-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"),
            *("--no-cache-server", "--action-offline-mode", "--concurrent-jobs=8"),
            *("--artifact-server-addr", "127.0.0.1", "--artifact-server-path", folder / "served"),
            *("--action-cache-path", folder / "work"),
            *(f"--local-repository=actions/{each.name}@v4={each}" for each in ACTIONS.iterdir()),
            *("--secret=GITHUB_TOKEN=token", f"--secret=NIGHTOWL_WEBHOOK_URL={url}"),
            *(f"--env={key}={value}" for key, value in variables.items()),
        ]
        own = {"ACT_DISABLE_VERSION_CHECK": "1", "XDG_CONFIG_HOME": str(folder / "config")}
        done = subprocess.run(
            command,
            cwd=fleet.checkout.folder,
            env=fleet.environment | own,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
    events = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    log = "\n".join(f"{event.get('jobID')}: {event['msg'].rstrip()}" for event in events)
    (folder / "act.log").write_text(log or done.stdout)
    jobs = {event["jobID"]: event["jobResult"] for event in events if "jobResult" in event}
    jobs = {name: result for name, result in jobs.items() if result != "skipped"}
    return {"jobs": jobs, "chat": texts, "log": log or done.stdout}


def main(act, folder):
    bring_up_loopback()
    fleet, once = Fleet(folder, sealed_environment(folder)), folder / "once"
    checks = {
        "steady": shell_check("true"),
        "downloads": shell_check(f"[ -e {once} ] || {{ touch {once}; exit 125; }}"),
    }
    fleet.configure(checks, {"cpu": {"shards": 2}}, digest=True, deadline_minutes=10)
    os.chdir(fleet.checkout.folder)
    subprocess.run([PROGRAM, "pipeline", "github", "--write"], env=fleet.environment, check=True)
    fleet.publish()

    def night(number, **variables):
        fleet.merge()
        return run_workflow(act, fleet, number, "github-nightly.yml", **variables)

    inputs = ("--input=kind=repro", "--input=check=steady", "--input=runs=3")
    seen = {
        "first": night(1),
        "second": night(2, STAND_IN_FAILING_DOWNLOAD="nightowl-results-*"),
        "dead": night(3, STAND_IN_NO_INDEX="1"),
        "hunt": run_workflow(act, fleet, 4, "github-hunt.yml", *inputs),
    }
    home = Home(folder / "fetched")
    fetch_history(HistoryKeys(), home)
    with open_store(home) as store:
        seen["history"] = [(a.purpose, a.run_id, a.check, a.outcome) for a in store.attempts()]
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
