from harness.matrix.json_schema import matrix_schema
from harness.matrix.key_reference import key_topics

FILLED_IN_BY_NIGHTOWL = {"platforms", "unknown_keys", "trace_hash"}
# The manual shows these whole, or the key that holds them does.
CONTAINERS = {"Lane", "HistoryKeys", "ExpectedFault", "LmEvalTask", "Expectation"}


def test_every_key_is_described_for_editors_and_by_the_command():
    shown = {each.key for groups in key_topics().values() for g in groups for each in g.keys}
    for name, definition in matrix_schema()["$defs"].items():
        if name not in CONTAINERS:
            for key, schema in definition.get("properties", {}).items():
                if key not in {"kind", *FILLED_IN_BY_NIGHTOWL}:
                    assert schema.get("description"), (name, key)
                    assert key in shown


def test_keys_gives_meanings_and_defaults(quick):
    assert "throughput" in quick("keys").out
    said = quick("keys", "gsm8k").out
    assert (
        "  tolerance  [default: 0.08]\n      How far accuracy may lie below the threshold.\n"
        in said
    )
    assert "  config  [required]" in said
    assert "lanes" not in said
    assert quick("keys", "slurm", "--json").json["slurm"][0]["keys"][0]["key"] == "partition"
    wrong = quick("keys", "lanes")
    assert wrong.status == 2
    assert "choose one of lane, engine" in wrong.err
