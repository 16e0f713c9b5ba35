"""A stand-in for GitHub's issues and comments on loopback, after its REST documentation."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

ROOT = "/repos/birds/owl/issues"


class Hub:
    """`login` ending in [bot] is an app's token. `mishaps` answer the next writes instead."""

    def __init__(self):
        self.url, self.login, self.may_push = "", "owl", True
        self.issues, self.comments, self.writes, self.mishaps = [], [], [], []

    @property
    def env(self):
        return {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": "the-token"}

    def add(self, postings, login, **fields):
        number = len(postings) + 1
        posting = {"id": 1000 + number, "html_url": f"https://github.test/birds/owl/{number}"}
        if postings is self.issues:
            posting |= {"number": number, "state": "open", "labels": [], "closed_at": None}
        postings.append(posting | {"user": {"login": login}} | fields)
        return postings[-1]

    def read(self, path, query):
        if path == "/user":
            refusal = 403, {}, {"message": "Resource not accessible by integration"}
            return refusal if self.login.endswith("[bot]") else (200, {}, {"login": self.login})
        if path == ROOT:
            found = [
                issue
                for issue in reversed(self.issues)
                if query.get("state", "open") in ("all", issue["state"])
                and query.get("creator") in (None, issue["user"]["login"])
                and query.get("labels") in (None, *(label["name"] for label in issue["labels"]))
            ]
        elif path == f"{ROOT}/7/comments":
            found = self.comments
        else:
            return 404, {}, {"message": "Not Found"}
        size, page = min(100, int(query.get("per_page", 30))), int(query.get("page", 1))
        link = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": link} if len(found) > size * page else {}
        return 200, headers, found[size * (page - 1) : size * page]

    def write(self, method, path, fields):
        if len(fields.get("title", "")) > 256 or len(fields.get("body", "")) > 65_536:
            return 422, {}, {"message": "Validation Failed"}
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap and mishap[0] < 500:  # a server's error may come after the work is done
            return mishap
        self.writes.append((method, path))
        if (method, path) == ("POST", ROOT):
            labels = [{"name": name} for name in fields.get("labels", []) if self.may_push]
            issue = self.add(self.issues, self.login, **fields | {"labels": labels})
            return mishap or (201, {}, issue)
        if (method, path) == ("POST", f"{ROOT}/7/comments"):
            comment = self.add(self.comments, self.login, **fields)
            return mishap or (201, {}, comment)
        comment, number = re.fullmatch(rf"{ROOT}/(comments/)?(\d+)", path).groups()
        postings, key = (self.comments, "id") if comment else (self.issues, "number")
        (posting,) = (each for each in postings if each[key] == int(number))
        posting |= fields | ({"closed_at": None} if fields.get("state") == "open" else {})
        return mishap or (200, {}, posting)


@contextmanager
def github_issues():
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            url, size = urlsplit(self.path), int(self.headers["Content-Length"] or 0)
            if self.headers["Authorization"] != "Bearer the-token":
                status, headers, body = 401, {}, {"message": "Bad credentials"}
            elif self.command == "GET":
                status, headers, body = hub.read(url.path, dict(parse_qsl(url.query)))
            else:
                fields = json.loads(self.rfile.read(size))
                status, headers, body = hub.write(self.command, url.path, fields)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_GET = do_POST = do_PATCH = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        hub.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            http.shutdown()
