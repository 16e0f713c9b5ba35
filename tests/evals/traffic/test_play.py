import re
import sys

import pytest

from evals.client import Client, RequestError
from evals.traffic import play as playing
from evals.traffic.judge import judge
from evals.traffic.play import play, sender
from evals.traffic.rules.answers import COMPLETIONS
from evals.traffic.rules.witness import Noise
from evals.traffic.trace import Request, Trace
from tests.support.cli import REPOSITORY
from tests.support.toy_engine import serving


def request(number, start=0, end=1, timing=None, **body):
    body = {"prompt": "a", "max_tokens": 1} | body
    return Request(id=number, route=COMPLETIONS, body=body, start=start, end=end, **timing or {})


def played(engine, *requests):
    return play(Trace(requests=list(requests)), Client(engine.url, "toy"))


def test_order_and_overlap_hold_in_a_trace_that_has_lost_requests():
    with serving() as engine:
        long, short, after = played(
            engine, request(1, 0, 9, lasts=0.3), request(2, 1, 2, lasts=0.03), request(7, 5, 6)
        ).flights
    assert short.ended <= after.began
    assert long.overlaps(short)
    assert long.overlaps(after)


def test_clients_hang_up_where_the_trace_says():
    in_a_stream = request(1, timing={"hang_up_chunks": 2}, stream=True, max_tokens=200)
    waiting = request(2, timing={"hang_up_seconds": 0.02}, max_tokens=200)
    with serving() as engine:
        flights = played(engine, in_a_stream, waiting).flights
    assert [(flight.hung_up, len(flight.reply.parts)) for flight in flights] == [
        (True, 2),
        (True, 0),
    ]


def test_nothing_more_is_sent_to_a_dead_engine():
    with serving("penalty-kills") as engine:
        result = played(engine, request(1, frequency_penalty=1), request(2, 1, 2))
    assert (result.fate, len(result.flights)) == ("dead", 1)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(playing, "QUIET_SECONDS", 0.02)
    monkeypatch.setattr(playing, "_SPARE_STEPS", 10)


@pytest.mark.parametrize(("step_seconds", "titles"), [(0, ["a request got no answer"]), (0.1, [])])
def test_a_request_is_lost_only_if_the_engine_passes_it_over(impatient, step_seconds, titles):
    with serving() as engine:
        engine.step_seconds = step_seconds
        result = played(engine, request(1, lasts=0.5 if step_seconds else 30))
        engine.step_seconds = 0
        ruling = judge(result, Client(engine.url, "toy"), Noise(), rules=["answered"])
    assert [violation.symptom for violation in ruling.violations] == titles


def test_an_engine_that_gives_nothing_at_all_is_a_time_out(impatient, monkeypatch):
    monkeypatch.setattr(playing, "STALLED_SECONDS", 0.05)
    with serving() as engine:
        engine.step_seconds = 5
        with pytest.raises(RequestError) as raised:
            sender(Client(engine.url, "toy"))(COMPLETIONS, request(1).body)
    assert raised.value.timed_out


def test_the_rules_need_only_the_standard_library():
    folder = REPOSITORY / "evals" / "traffic"
    source = "".join(
        path.read_text() for path in [*folder.glob("rules/*.py"), folder / "dialect.py"]
    )
    imported = set(re.findall(r"^(?:from|import) ([\w.]+)(?: import|$)", source, re.MULTILINE))
    outside = {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names}
    assert {".".join(name.split(".")[:3]) for name in outside} == {
        "evals.traffic.rules",
        "evals.traffic.dialect",
    }
