import hashlib
import re

import pytest

from evals.gsm8k import sources
from evals.gsm8k.dataset import read_problems
from evals.gsm8k.scoring import extract_answer
from evals.gsm8k.word_problems import word_problems
from nightowl_base.errors import InfraError, InputError
from tests.support.engines import write_sums
from tests.support.files import serving_files


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A stand-in for GSM8K's home, whose files are the pinned ones."""
    folder = write_sums(tmp_path / "published")
    hashes = {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in folder.iterdir()}
    monkeypatch.setattr(sources, "FILE_HASHES", hashes)
    monkeypatch.setenv("NIGHTOWL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("NIGHTOWL_GSM8K_DIR", raising=False)
    with serving_files(folder) as (url, requested):
        monkeypatch.setenv("NIGHTOWL_GSM8K_URL", url)
        yield folder, requested


def test_it_downloads_once_and_again_only_if_the_cache_is_damaged(published, tmp_path):
    _, requested = published
    first = sources.load_gsm8k()
    assert sources.load_gsm8k() == first
    assert len(requested) == 2
    next((tmp_path / "cache").rglob("test.jsonl")).write_text("cut")
    assert sources.load_gsm8k() == first
    assert requested[2:] == ["/test.jsonl"]


def test_a_download_with_another_hash_is_refused(published, tmp_path):
    (published[0] / "test.jsonl").write_text('{"question": "q", "answer": "1"}\n')
    with pytest.raises(InfraError, match="pinned hash"):
        sources.load_gsm8k()
    assert not list((tmp_path / "cache").rglob("test.jsonl"))


def test_a_file_as_windows_saves_it_has_the_same_problems(tmp_path):
    path = write_sums(tmp_path) / "test.jsonl"
    clean = read_problems(path)
    path.write_text("\n" + path.read_text().replace("\n", "\r\n\r\n"), encoding="utf-16")
    assert read_problems(path) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"question": "q"}', 'needs a text under "answer"'),
        ('{"question": "q", "answer": "?"}', "number"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    (tmp_path / "test.jsonl").write_text(f"\n{row}\n")
    with pytest.raises(InputError, match=f"test.jsonl:2: .*{cause}"):
        read_problems(tmp_path / "test.jsonl")


def test_the_word_problems_add_up():
    dataset = word_problems("why")
    operations = {"+": int.__add__, "-": int.__sub__, "*": int.__mul__, "/": int.__truediv__}
    for problem in dataset.train + dataset.test:
        sums = re.findall(r"(\d+) (\S) (\d+) = (\d+)", problem.answer)
        assert all(operations[op](int(a), int(b)) == int(c) for a, op, b, c in sums)
        assert extract_answer(problem.answer) == int(sums[-1][3])
