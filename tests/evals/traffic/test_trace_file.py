import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evals import recording
from evals.recording import Recorder, SentRequest
from evals.traffic import trace_file
from evals.traffic.recorded import recorded_requests
from evals.traffic.trace_file import encode_trace, read_trace
from nightowl_base.errors import InputError
from tests.support.traces import in_turn, request, trace, write_trace

PICTURE = {"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/a.png"}}


@given(st.lists(st.text('a\r\n\0"]}é\u2028😀'), max_size=3))
def test_a_trace_is_read_as_it_was_written(tmp_path_factory, prompts):
    requests = [request(n, prompt=prompt) for n, prompt in enumerate(prompts, 1)]
    path = write_trace(tmp_path_factory.getbasetemp(), requests)
    assert read_trace(path) == trace(requests)


def test_a_trace_that_is_cut_short_anywhere_is_refused(tmp_path):
    content, path = encode_trace(trace(in_turn(2))).rstrip(), tmp_path / "trace.json"
    for length in range(1, len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"trace.json:\d: is cut short"):
            read_trace(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "upgrade Nightowl"),
        ({"environment": {"LD_PRELOAD": "x"}}, "unknown field `environment`"),
        ({"url": "http://127.0.0.1:9"}, "unknown field `url`"),
        ({"rounds": 10**6}, "rounds"),
        ({"faults": [{"signature": "", "title": "", "kind": "", "rule": "sead"}]}, '"seed"?'),
        ({"route": "@127.0.0.1:9/v1/completions"}, "no route that a trace may use"),
        ({"route": "/v1/load_lora_adapter"}, "no route that a trace may use"),
        ({"route": "/collective_rpc", "body": {"method": "other"}}, "calls a method"),
        ({"body": {"kv_transfer_params": {"remote_host": "127.0.0.1"}}}, "another host"),
        ({"body": {"messages": [{"content": [PICTURE]}]}}, "not text"),
        ({"delay_seconds": 1e9}, "delay"),
        ({"id": 2}, "an id of its own"),
    ],
)
def test_what_a_trace_may_not_hold_is_named(tmp_path, change, cause):
    path = write_trace(tmp_path, in_turn(2))
    content = json.loads(path.read_text())
    is_of_a_request = change.keys() & {"route", "body", "delay_seconds", "id"}
    (content["requests"][0] if is_of_a_request else content).update(change)
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"trace\.json: ") as refusal:
        read_trace(path)
    assert cause in str(refusal.value)


@pytest.mark.parametrize("limit", ["MAX_TRACE_BYTES", "MOST_REQUESTS", "MOST_AT_ONCE"])
def test_an_oversized_trace_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(trace_file, limit, 1)
    with pytest.raises(InputError, match="than the limit"):
        read_trace(write_trace(tmp_path, in_turn(2)))


def test_a_recorder_forgets_its_oldest_requests(monkeypatch):
    monkeypatch.setattr(recording, "MOST_BYTES", 10)
    recorder = Recorder()
    for method, content in (("POST", b"11111"), ("POST", b"2222"), ("GET", None), ("POST", b"333")):
        with recorder.sending(method, "/", content):
            assert len(recorder.in_flight()) == (method == "POST")
    assert [sent.content for sent in recorder.requests()] == [b"2222", b"333"]
    assert recorder.forgotten == 1


def sent(start, end, is_settled=True, plan=None):
    return SentRequest("/v1/completions", b'{"model": "m", "n": 1}', start, end, is_settled, plan)


def test_a_recording_ends_with_what_was_in_flight_at_the_breakdown():
    history = [sent(10, 11), sent(10.5, 14, False), sent(12, 13), sent(13, 14.1, False)]
    requests, unanswered = recorded_requests([*history, sent(14.05, 14.2, False)])
    assert [(r.id, r.start, r.end, r.delay_seconds) for r in requests] == [
        (1, 0, 1, 0),
        (2, 0.5, 4, 0.5),
        (3, 2, 3, 1),
        (4, 3, 4.1, 0),
    ]
    assert unanswered == [2, 4]
    assert requests[0].body == {"n": 1}


def test_generated_requests_keep_their_ids_and_their_hang_ups():
    plan = request(7, timing={"hang_up_chunks": 2})
    requests, _ = recorded_requests([sent(1, 2), sent(2, 3, plan=plan), sent(3, 4)])
    assert [(r.id, r.hang_up_chunks) for r in requests] == [(-1, None), (7, 2), (-3, None)]
