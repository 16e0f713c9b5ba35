import pytest

from harness.baselines.files import baseline_path, read_baseline
from nightowl_base.errors import InputError
from tests.support.engines import command_check, gsm8k_check
from tests.support.gates import drift, maths, pin, run_with

pytestmark = pytest.mark.usefixtures("journal")


def test_accept_list_and_remove(nightowl, quick, tmp_path):
    secret = "hf_notarealtoken0123456789"
    check = maths(tmp_path, env={"HF_TOKEN": secret}, server_args=f"--api-key {secret}")
    ids = [run_with(nightowl, check, wrong=wrong)[0].id for wrong in ([1], [2, 3])]
    path = tmp_path / "ci" / "baselines" / "cpu" / "it.json"

    accepted = quick("baseline", "accept", ids[0][:8], *ids, "--json")
    content = path.read_text()
    later, _ = run_with(nightowl, check, wrong=[4])

    assert [source["id"] for source in accepted.json["attempts"]] == ids
    assert secret not in content
    assert str(tmp_path) not in content
    assert later.metrics["baseline_accuracy"] == pytest.approx(1 - 1.5 / 40)
    assert path.read_text() == content, "a baseline must never move by itself"
    assert "its attempts disagree on 3" in quick("baseline", "list").out
    assert (quick("baseline", "remove", "it").status, path.exists()) == (0, False)

    (tmp_path / "ci" / "matrix.yaml").unlink()
    astray = quick("baseline", "accept", ids[0])
    assert (astray.status, path.exists()) == (2, False)
    assert "name the matrix that has it with --matrix" in astray.err


def test_what_cannot_be_a_baseline_is_refused_with_the_reason(nightowl, tmp_path):
    healthy = run_with(nightowl, maths(tmp_path))
    failed = run_with(nightowl, maths(tmp_path), wrong=list(range(30)))
    refusals = {
        "only these kinds": [run_with(nightowl, command_check("pass"))],
        "the engine failed": [run_with(nightowl, gsm8k_check(tmp_path, "--start", "exit"))],
        "add --allow-failed": [failed],
        "its kind is logprobs, not gsm8k": [healthy, run_with(nightowl, drift(tmp_path))],
        "only 20 of these 40": [healthy, run_with(nightowl, maths(tmp_path, num_questions=20))],
    }
    refusals["it has more questions"] = refusals["only 20 of these 40"][::-1]
    pin(nightowl, healthy)
    refusals["it stopped after"] = [run_with(nightowl, maths(tmp_path), wrong=list(range(30)))]

    for reason, runs in refusals.items():
        with pytest.raises(InputError, match=reason):
            pin(nightowl, *runs)
    assert read_baseline(pin(nightowl, failed, allow_failed=True)).attempts[0].id == failed[0].id


def test_a_damaged_baseline_stops_the_run_before_an_engine_starts(nightowl, tmp_path, journal):
    path = pin(nightowl, run_with(nightowl, maths(tmp_path)))
    sound = path.read_text()
    path.write_bytes(sound.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_baseline(path).check == "it"
    for old, new, cause in [
        (' "lane"', '<<<<<<< HEAD\n "lane"', "it.json:4: is not a baseline: it holds a merge"),
        ('"format": 1', '"format": 2', "upgrade Nightowl"),
        ('"0": [1', '"0": [7', "correct more often than there are attempts"),
    ]:
        path.write_text(sound.replace(old, new, 1))
        with pytest.raises(InputError, match=cause):
            run_with(nightowl, maths(tmp_path))
    assert len(journal.starts()) == 1


def test_any_name_stays_within_the_folder(tmp_path):
    names = ["a/b", "a_b", "../up", "..", "é" * 200]
    paths = {baseline_path(tmp_path / "matrix.yaml", name, name).resolve() for name in names}
    assert len(paths) == len(names)
    assert {path.parents[1] for path in paths} == {tmp_path / "baselines"}
