import jsonschema
import pytest
import yaml

from harness.matrix import load_matrix
from harness.matrix.expand import job_for
from harness.matrix.json_schema import matrix_schema
from tests.support.cli import REPOSITORY
from tests.support.gpus import L40S, FakeGpus

SHIPPED = REPOSITORY / "ci" / "matrix.yaml"


def test_init_writes_the_checks_that_run_here_every_night(nightowl, tmp_path):
    gpus = FakeGpus(tmp_path / "gpus", [L40S])

    assert nightowl("init", env=gpus.environment).status == 0

    starter, shipped = load_matrix(tmp_path / "ci" / "matrix.yaml"), load_matrix(SHIPPED)
    assert starter.checks["gsm8k-smollm2"].lanes == list(starter.lanes) == ["l40s", "cpu"]
    assert starter.checks["traffic-compiled"].lanes == ["l40s"]
    for name in starter.checks:
        hashes = {job_for(matrix, name, "cpu").config_hash(None) for matrix in (starter, shipped)}
        assert len(hashes) == 1, f"{name} differs from ci/matrix.yaml's"


def test_init_replaces_nothing(nightowl, tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")
    assert nightowl("init", "--matrix", "mine.yaml").status == 2
    assert (tmp_path / "mine.yaml").read_text() == "mine"


@pytest.mark.parametrize("mistake", [{"repaet": 2}, {"kind": "gsm8"}, {"level": 3}, {"lanes": 1}])
def test_the_schema_takes_the_shipped_matrix_and_no_mistake(mistake):
    validator = jsonschema.Draft202012Validator(matrix_schema())
    matrix = yaml.safe_load(SHIPPED.read_text())
    validator.validate(matrix)
    matrix["checks"]["sleep-wake-smollm2"] |= mistake
    assert not validator.is_valid(matrix)
