from pathlib import Path

import pytest

from harness.matrix import load_matrix
from harness.matrix.expand import job_for, select_checks, with_repeats
from nightowl_base.errors import InputError
from tests.support.cli import REPOSITORY

MATRIX = """\
version: 1
lanes:
  cpu: {vendor: cpu}
  l4: {vendor: nvidia, devices: 1}
checks:
  smoke:
    kind: command
    command: [python3, -c, "print('ok')"]
    lanes: [cpu, l4]
    repeat: 3
  maths:
    kind: gsm8k
    config: small.yaml
    lanes: [l4]
    tags: [slow]
"""
CONFIG = "model_name: m\naccuracy_threshold: 0.5\nnum_questions: 8\nnum_fewshot: 5\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(matrix=MATRIX, config=CONFIG, encoding="utf-8"):
        Path("m.yaml").write_bytes(matrix.encode(encoding))
        Path("small.yaml").write_bytes(config.encode(encoding))
        return load_matrix(Path("m.yaml"))

    return load


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[l4]", "[L40]", 'm.yaml:14: check "maths" names lane "L40"; did you mean "l4"?'),
        ("kind: gsm8k", "kind: gsm8", 'm.yaml:12: check "maths" has the unknown kind "gsm8"; did'),
        ("repeat", "repaet", 'm.yaml:10: checks.smoke has the unknown key "repaet"; did you mean'),
        ("vendor: cpu", "vendr: cpu", 'm.yaml:3: lanes.cpu has the unknown key "vendr"; did you'),
        ("repeat: 3", "repeat: 0", "m.yaml:10: checks.smoke.repeat is 0, but should be greater"),
        ("repeat: 3", "repeat: {l40: 2}", 'm.yaml:10: check "smoke" does not run on "l40"; did'),
        ("    lanes: [l4]\n", "", 'm.yaml:11: checks.maths needs the key "lanes"'),
        ("  maths:", "  smoke:", 'm.yaml:11: "smoke" is given twice, first on line 6'),
        ("small.yaml", "big.yaml", "m.yaml:13: there is no config file big.yaml"),
        ("    repeat", "\trepeat", "m.yaml:10: not valid YAML: it has a tab"),
        ("version: 1", "version: 2", "m.yaml:1: has version 2, which needs a newer Nightowl"),
        (
            "[python3, -c, \"print('ok')\"]",
            "make && test",
            "m.yaml:8: checks.smoke.command: '&&' needs",
        ),
        ("tags: [slow]", "server_args: -tp 2", 'm.yaml:14: check "maths" needs 2 devices, and'),
        ("tags: [slow]", "lane_server_args: {l4: -tp 2}", 'm.yaml:14: check "maths" needs 2'),
        ("tags: [slow]", "lane_server_args: {cpu: -x}", 'm.yaml:15: check "maths" does not run'),
        ("tags: [slow]", "instruction_sets: [avx512]", "m.yaml:15: checks.maths.instruction_sets"),
        ("tags: [slow]", "engine: {kind: command, command: x}", "m.yaml:15: checks.maths.engine:"),
    ],
)
def test_a_wrong_matrix_names_the_line_and_the_way_out(load, old, new, message):
    with pytest.raises(InputError) as raised:
        load(MATRIX.replace(old, new))
    assert str(raised.value).startswith(message)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5", "45", "small.yaml:2: accuracy_threshold: 45 is a percentage; write the fraction"),
        ("num_questions", "num_question", 'did you mean "num_questions"?'),
        (
            "model_name: m",
            "model_name: m\nserver_args: --a 'b",
            "small.yaml:2: server_args: cannot",
        ),
    ],
)
def test_a_wrong_config_names_its_own_line(load, old, new, message):
    with pytest.raises(InputError) as raised:
        load(config=CONFIG.replace(old, new))
    assert message in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_as_windows_saves_them(load, encoding):
    saved = ("# café\n" + MATRIX).replace("\n", "\r\n")
    assert load(saved, CONFIG.replace("\n", "\r\n"), encoding).checks == load().checks


def test_words_stay_as_they_were_typed(load):
    matrix = load(MATRIX.replace("-c,", "3.10, 0123, no, 1:30,") + "    env: {A: off, B: 0x10}\n")
    assert matrix.checks["smoke"].command[1:5] == ["3.10", "0123", "no", "1:30"]
    assert matrix.checks["maths"].env == {"A": "off", "B": "0x10"}


def test_selection_and_repeats(load):
    matrix = load(MATRIX.replace("repeat: 3", "repeat: {l4: 2}") + "    on_request: true\n")

    def labels(lane, **selection):
        names = select_checks(matrix, lane, **selection)
        return [job.label for job in with_repeats([job_for(matrix, n, lane) for n in names])]

    assert labels("cpu") == ["smoke"]
    assert labels("l4") == ["smoke[1/2]", "smoke[2/2]"]
    assert labels("l4", tags=["slow"]) == labels("l4", names=["maths"]) == ["maths"]
    with pytest.raises(InputError, match='did you mean "maths"'):
        labels("l4", names=["math"])


def test_only_what_decides_a_result_changes_its_hash(load):
    def hash_with(extra="", config=CONFIG):
        return job_for(load(MATRIX + extra, config), "maths", "l4").config_hash(None)

    assert hash_with() == hash_with("    repeat: 9\n    engine: {python: /opt/bin/python}\n")
    assert hash_with() == hash_with(config=CONFIG + "tolerance: 0.08")
    assert hash_with() != hash_with(config=CONFIG + "tolerance: 0.02")
    assert hash_with() != hash_with("    env: {VLLM_SWITCH: 1}\n")
    assert hash_with("    env: {HF_TOKEN: old}\n") == hash_with("    env: {HF_TOKEN: new}\n")


def test_a_lanes_own_arguments_come_last_and_leave_other_lanes_history_alone(load):
    text = MATRIX.replace("[l4]", "[cpu, l4]") + "    server_args: --dtype half\n"
    plain, split = load(text), load(text + "    lane_server_args: {cpu: --dtype float32}\n")

    def hashes(lane):
        return {job_for(matrix, "maths", lane).config_hash(None) for matrix in (plain, split)}

    arguments = job_for(split, "maths", "cpu").server.arguments
    assert arguments[-4:] == ("--dtype", "half", "--dtype", "float32")
    assert (len(hashes("cpu")), len(hashes("l4"))) == (2, 1)


def test_the_shipped_matrix():
    matrix = load_matrix(REPOSITORY / "ci" / "matrix.yaml")
    assert list(matrix.lanes) == ["l4", "a100", "mi300", "wsl-rocm", "cpu"]
    assert matrix.warnings == []
    jobs = {name: job_for(matrix, name, "cpu") for name in select_checks(matrix, "cpu")}
    kinds = {job.check.kind for job in jobs.values()}
    assert kinds == {"gsm8k", "logprobs", "load", "sleep_wake", "command", "traffic"}
    assert jobs["gsm8k-smollm2"].shared_server == jobs["logprobs-smollm2"].shared_server is not None
    assert job_for(matrix, "sleep-wake-qwen-level2", "mi300").check.device_count("amd") == 2
