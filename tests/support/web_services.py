"""Stand-ins on loopback for a container registry and a chat's webhook."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class _Quiet(BaseHTTPRequestHandler):
    def answer(self, status, headers=None, body=""):
        self.send_response(status)
        for pair in (headers or {}).items():
            self.send_header(*pair)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def _serving(handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def registry(tags):
    """The distribution API with token authentication; its host. `private` refuses strangers."""

    class Handler(_Quiet):
        def do_GET(self):
            self.answer(200, body=json.dumps({"token": "pull" if "scope=" in self.path else ""}))

        def do_HEAD(self):
            name, tag = re.fullmatch(r"/v2/(.+)/manifests/(.+)", self.path).groups()
            if self.headers["Authorization"] != "Bearer pull" or name == "private":
                realm = f'realm="http://{self.headers["Host"]}/token",service="registry"'
                challenge = f'Bearer {realm},scope="repository:{name}:pull"'
                self.answer(401, {"WWW-Authenticate": challenge})
            else:
                self.answer(200 if f"{name}:{tag}" in tags else 404)

    return _serving(Handler)


@contextmanager
def chat():
    """Its URL, and the list of the texts that are posted."""
    texts = []

    class Handler(_Quiet):
        def do_POST(self):
            texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.answer(200, body="ok")

    with _serving(Handler) as host:
        yield f"http://{host}/hook", texts
