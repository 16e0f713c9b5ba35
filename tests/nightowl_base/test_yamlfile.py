import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.matrix import load_matrix
from nightowl_base.errors import InputError
from nightowl_base.yamlfile import load_yaml

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LAUGHS.encode(), "expands past the limit"),
        (b"[" * 40 + b"]" * 40, "nests deeper than the limit"),
        (b"[" * 100_000, "nest"),
        (b"a: &a [*a]", "contains itself"),
        (b"#" * (3 << 20), "larger than the limit of 2 MiB"),
        (b"a: !!python/object/apply:os.getpid []", "not valid YAML"),
        (b"when: 2026-13-45", "not valid YAML"),
        (b"# nothing\n", "is empty"),
        ("é: 1\n".encode() + b"b: \xff", ":2: is not valid utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_quick_refusal(tmp_path, content, cause):
    (tmp_path / "f.yaml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_yaml(tmp_path / "f.yaml")


PIECES = ["version: 1\n", "lanes:", "checks:", " {vendor: cpu}", "\n  a:", "\n    kind: command"]
PIECES += [
    "\n    lanes: [a]",
    "\n    command: ",
    "[",
    "]",
    "*x",
    "&x ",
    "<<: ",
    "? ",
    "!!int ",
    "~",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14))
def test_any_text_is_a_matrix_or_an_input_error(tmp_path, pieces):
    (tmp_path / "f.yaml").write_text("".join(pieces))
    with contextlib.suppress(InputError):
        assert load_matrix(tmp_path / "f.yaml").checks
