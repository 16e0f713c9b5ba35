"""Import in this process, and a stand-in for Buildkite's API on loopback."""

import json
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer

from flaky_tracker.home import Home
from flaky_tracker.importers.executions import Labels
from flaky_tracker.importers.intake import Tally, open_intake
from flaky_tracker.importers.paths import PathImporter
from flaky_tracker.store import open_store


class Importing:
    def __init__(self, folder):
        self.folder = folder
        self.home = Home(folder / "home")

    def paths(self, *paths, date_order=None, **labels):
        tally = Tally()
        with open_store(self.home) as store, open_intake(store, tally) as intake:
            PathImporter(intake, Labels(**labels), date_order).import_paths(paths)
        return tally

    def text(self, content, name="results", **options):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.paths(path, **options)

    def error(self, content, name="results", **options):
        """The one error that the file gives, which must leave nothing behind."""
        (error,) = self.text(content, name, **options).errors
        assert list(self.home.bundles_folder.iterdir()) == []
        return str(error)

    def attempts(self):
        with open_store(self.home) as store:
            return list(store.attempts())

    def outcomes(self):
        return Counter((attempt.check, attempt.outcome) for attempt in self.attempts())

    def log(self, attempt):
        with open_store(self.home) as store:
            return store.find(attempt.id)[1].log_path(attempt, "output").read_text()


@dataclass
class Server:
    """Answers by the end of the path. A list of answers is used up, and its last one repeats."""

    url: str = ""
    answers: dict = field(default_factory=dict)  # -> [(status, headers, body)]
    requests: list = field(default_factory=list)  # (path, authorization)


@contextmanager
def loopback_server():
    server = Server()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            path = self.path.partition("?")[0]
            ends = (answers for end, answers in server.answers.items() if path.endswith(end))
            answers = next(ends, [(404, {}, "")])
            status, headers, body = answers.pop(0) if len(answers) > 1 else answers[0]
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        server.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            http.shutdown()
