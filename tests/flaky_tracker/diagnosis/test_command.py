import gzip

import pytest

LOG = "starting\n[rank0]: torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2 GiB\n"


@pytest.mark.slow
def test_a_gzipped_powershell_log_on_standard_input(nightowl):
    result = nightowl("diagnose", "-", "--json", stdin=gzip.compress(LOG.encode("utf-16")))
    assert result.status == 0
    assert (result.json["kind"], result.json["line"]) == ("out_of_memory", 2)
    assert result.json["excerpt"] == LOG.replace("[rank0]: ", "").strip()


def test_a_healthy_log_gives_none(nightowl):
    result = nightowl("diagnose", "-", "--json", "--home", "h", "--matrix", "m", stdin=b"ok\n")
    assert result.status == 0
    assert [result.json[key] for key in ("kind", "signature", "line")] == ["none", None, None]


def test_the_verdict_shows_its_evidence_by_the_users_rule(quick, tmp_path):
    (tmp_path / "job.log").write_text("key swordfish99\nfan stalled\n")
    (tmp_path / "rules.yaml").write_text("rules: [{kind: hardware, contains: fan stalled}]")
    result = quick("diagnose", "job.log", "--rules", "rules.yaml", env={"A_KEY": "swordfish99"})
    assert result.status == 0
    assert result.out.startswith("hardware: fan stalled\n")
    assert "  1 | key ***\n> 2 | fan stalled\n" in result.out
    assert "counts as infra" in result.out


def test_a_missing_log_is_bad_input(quick):
    result = quick("diagnose", "gone.log")
    assert (result.status, result.err) == (2, "error: gone.log: no such file\n")
