import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from flaky_tracker.report.webhook import URL_VARIABLE
from tests.support.records import record
from tests.support.reports import HOSTILE, nights

SECRET = "T000/B000/averysecretpath"


class Channel(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.refusals.pop(0) if self.server.refusals else 200
        self.server.texts += [message["text"]] if status == 200 else []
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def channel(quick):
    with HTTPServer(("127.0.0.1", 0), Channel) as server:
        server.texts, server.refusals = [], []
        env = {URL_VARIABLE: f"http://127.0.0.1:{server.server_port}/{SECRET}"}
        server.notify = lambda *more: quick("report", "--notify", "--json", *more, env=env)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_it_fires_on_changes_of_state_only(channel, home):
    told = []
    for ago, mark in enumerate("..XXXXX"):
        record(home, nights(mark, ago=6 - ago))
        told.append(channel.notify("--run-id", f"night-{6 - ago}").json["notified"])

    # The first failure is `new`, and the third makes it `failing`.
    assert told == [False, False, True, False, True, False, False]
    assert "passing → new: maths on l4" in channel.texts[0]


def test_what_was_refused_is_told_later_and_once(channel, home):
    record(home, nights(".X", check=f"<!channel> {HOSTILE}"))
    channel.refusals += [404, 429]

    refused, accepted, repeated = channel.notify(), channel.notify(), channel.notify()

    assert (refused.status, accepted.status, repeated.json["notified"]) == (3, 0, False)
    assert "HTTP 404" in refused.err
    (text,) = channel.texts
    assert "&lt;!channel&gt;" in text
    assert "@here" not in text
    files = [path.read_bytes() for path in home.folder.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in content for content in files)


def test_its_url_is_in_no_message(channel, quick, home):
    record(home, nights("X"))
    channel.shutdown()
    channel.server_close()

    down, wrong = channel.notify("--check"), quick("report", "--notify", env={URL_VARIABLE: SECRET})

    assert (down.status, wrong.status) == (1, 2)
    assert "cannot be reached" in down.err
    assert SECRET not in down.out + down.err + wrong.out + wrong.err
