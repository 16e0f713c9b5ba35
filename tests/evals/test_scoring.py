import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evals.gsm8k.scoring import extract_answer


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("2 and 2 make\n#### 1,234", 1234),
        ("it is -5", 5),
        ("it costs 2.50", 50),
        ("it costs 18.00", 0),
        ("it costs 1.05", None),
        ("no number", None),
        ("\u0663", None),
        ("9" * 5000, None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_vllms_quirks_are_kept(text, answer):
    assert extract_answer(text) == answer


@given(st.text("0019\u0663", min_size=1, max_size=6), st.text("ab .-", max_size=4))
def test_the_last_digits_are_read_as_python_reads_them(digits, ending):
    try:
        expected = ast.literal_eval(digits)
    except SyntaxError:
        expected = None
    assert extract_answer(f"first 7, then {digits}{ending}") == expected
