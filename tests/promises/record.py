"""Record what a release offers and stores, as one more folder of tests/promises/releases.

Run it with the release's own Python, in the release's checkout:

    .venv/bin/python THIS_CHECKOUT/tests/promises/record.py NAME
"""

import json
import lzma
import re
import shlex
import shutil
import signal
import sys
import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import yaml

HERE, CHECKOUT = Path(__file__).resolve().parent, Path.cwd()
sys.path[0] = str(CHECKOUT)

import tests  # noqa: E402

# The product and tests/support are the release's; tests/promises may be newer.
tests.__path__.append(str(HERE.parent))

from tests.promises import interfaces, python_names, stored_site  # noqa: E402
from tests.support.cli import finish  # noqa: E402
from tests.support.engines import GSM8K_CONFIG, wait_until, write_matrix, write_sums  # noqa: E402
from tests.support.fleet import shell_check, write_program  # noqa: E402
from tests.support.repos import IMA, Repo  # noqa: E402

# Records hold their folder and their host's name, so both are neutral.
SITE = Path("/tmp/nightowl-site")
HOST = "ci-host"
ON_NEUTRAL_HOST = f"""#!{sys.executable}
import os, socket
real = os.uname()
os.uname = lambda: os.uname_result((real[0], {HOST!r}, *real[2:]))
socket.gethostname = lambda: {HOST!r}
from harness.cli.main import main
main()
"""
BISECT = "bisect --repo repo --good main~4 --bad main~1 -- sh check.sh"
VERIFY = "verify --repo repo --before main~1 --after main -- sh check.sh"
COMPARE = "compare --repo repo --before main~3 --after main --build true smoke"
ISOLATE = "isolate --no-ladder --switch CURE=1 -- sh -c 'test -n \"$CURE\"'"


def write_inputs():
    engine = {"kind": "command", "command": ["vllm", "--port", "{port}"]}
    config = GSM8K_CONFIG | {"num_questions": 40, "accuracy_threshold": 0.58}
    every_third = f'echo >> runs; [ $(($(wc -l < runs) % 3)) != 1 ] || {{ echo "{IMA}"; exit 1; }}'
    checks = {
        "smoke": shell_check("true"),
        "flaky": shell_check(every_third),
        "maths": {"kind": "gsm8k", "config": config, "engine": engine},
    }
    write_matrix(SITE, checks, ci={"source": "nightowl", "repo": "https://example.com/engine"})
    write_sums(SITE / "gsm8k")
    (SITE / "maths.yaml").write_text(yaml.safe_dump(GSM8K_CONFIG))
    (SITE / "crash.log").write_text(f"{IMA}\n")
    repo = Repo(SITE / "repo")
    shutil.rmtree(repo.folder / ".git/hooks")
    for number, body in enumerate(["true", "true", *[f'echo "{IMA}"; exit 1'] * 2, "true"]):
        repo.commit(f"change {number}", {"check.sh": body})
    rows = ["check,lane,commit,outcome,started_at,message"]
    for day in range(20):
        at = f"{datetime.now(UTC) - timedelta(20 - day):%FT%TZ}"
        ending = f"failed,{at},{IMA}" if day >= 14 else f"passed,{at},"
        rows.append(f"old-name,l4,{day + 1:07x},{ending}")
    (SITE / "history.csv").write_text("\n".join(rows))
    shutil.copytree(CHECKOUT / "evals", SITE / "own/evals", ignore=_all_but_configs)
    shutil.copytree(CHECKOUT / "ci", SITE / "own/ci")


def _all_but_configs(folder, names):
    return [name for name in names if name.endswith((".py", "__pycache__"))]


def call(nightowl, line):
    words = shlex.split(line)
    end = words.index("--") if "--" in words else len(words)
    words.insert(end, "--json")
    result = nightowl(*words)
    assert result.status != 2, (line, result.err)
    return words, result


def write_site(nightowl):
    """Use the release as a user would. Returns the id of an attempt that can be a baseline."""
    night = call(nightowl, "run --nightly --no-hunt --commit abc1234")[1].json
    maths = next(each["id"] for each in night["attempts"] if each["check"] == "maths")
    for line in (
        f"baseline accept {maths}",
        "repro -n 11 --commit abc1234 flaky",
        "quarantine add flaky --reason 'a known race' --days 3650",
        "import history.csv",
        "rename old-name new-name",
        "init --matrix starter/matrix.yaml",
        "pipeline buildkite --write",
        "pipeline github --write",
        *(BISECT, VERIFY, COMPARE, ISOLATE),
        "bisect --repo repo --good main~3 --bad main~1 --max-runs 2 -- sh check.sh",
    ):
        call(nightowl, line)
    runs = SITE / "slow-runs"
    write_program(
        SITE / "bin/slow-check", f"echo >> {runs}; [ $(wc -l < {runs}) != 3 ] || sleep 60"
    )
    repro = nightowl.start(*stored_site.INTERRUPTED_REPRO, cwd=stored_site.HUNT_FOLDER)
    wait_until(lambda: runs.exists() and runs.read_text() == "\n" * 3)
    repro.send_signal(signal.SIGINT)
    assert finish(repro).status == 130
    runs.unlink()
    call(nightowl, "status")  # brings the index up to date
    return maths


def pack(release):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(release / "site.tar.xz", "w:xz") as archive:
        for path in sorted(SITE.iterdir()):
            if path.name not in ("bin", "cache", "locks") and path.name[0] != ".":
                archive.add(path, path.name, filter=anonymous)
    packed = lzma.decompress((release / "site.tar.xz").read_bytes())
    assert set(re.findall(rb'"host": ?"([^"]+)"', packed)) == {HOST.encode()}
    assert not any(str(path).encode() in packed for path in (CHECKOUT, HERE, sys.prefix))


def pipeline_calls():
    text = "\n".join(path.read_text() for path in SITE.rglob("*.yml"))
    return sorted(set(re.findall(r"bin/(nightowl [^|)\n]*[^|)\s])", text)))


def answers(release, maths):
    """Each call's exit status and JSON keys, on the site as it was packed."""
    for line in (
        *("run smoke flaky", "eval maths.yaml --engine bin/vllm", "repro -n 3 flaky"),
        *(BISECT, VERIFY, COMPARE, ISOLATE),
        *("diagnose crash.log", "doctor", "init --matrix new/matrix.yaml", "recorder -o new.py"),
        *("import history.csv", "export -o all.jsonl", "report --out site", "prune --dry-run"),
        f"status --all --as-of {datetime.now(UTC) + timedelta(1):%F}",
        *(f"baseline accept {maths}", "baseline list", "baseline remove maths"),
        *("quarantine list", "quarantine propose", "quarantine remove flaky"),
        *("rename new-name newer-name", "pipeline buildkite", "pipeline github"),
    ):
        shutil.rmtree(SITE)
        words, result = call(stored_site.unpack(release, SITE), line)
        keys = " ".join(sorted(interfaces.json_keys(result.json)))
        yield json.dumps({"call": words, "status": result.status, "keys": keys})
        if words[0] == "status":
            fields = ("check", "lane", "state", "attempts", "failures")
            rows = [{name: row[name] for name in fields} for row in result.json["rows"]]
            (release / "states.json").write_text(json.dumps({"call": words, "rows": rows}) + "\n")


def record(release):
    def write(name, lines):
        (release / name).write_text("".join(f"{line}\n" for line in dict.fromkeys(lines)))

    write("names.txt", python_names.public_names(CHECKOUT))
    write("commands.txt", interfaces.command_line(interfaces.commands()))
    write("matrix-keys.txt", interfaces.matrix_keys())
    write("variables.txt", interfaces.variables(CHECKOUT))
    write_inputs()
    nightowl = stored_site.program_in(SITE)
    program = SITE / "bin/nightowl"
    program.write_text(ON_NEUTRAL_HOST)
    program.chmod(0o755)
    nightowl.may_fork = False
    with mock.patch("tests.support.cli.PROGRAM", str(program)):
        maths = write_site(nightowl)
    pack(release)
    write("hashes.txt", interfaces.configuration_hashes(SITE))
    write("pipeline-calls.txt", pipeline_calls())
    write("answers.jsonl", answers(release, maths))


if __name__ == "__main__":
    folder = HERE / "releases" / sys.argv[1]
    folder.mkdir(exist_ok=True)
    SITE.mkdir()
    try:
        record(folder)
    finally:
        shutil.rmtree(SITE)
