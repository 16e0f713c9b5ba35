"""Run a generated pipeline as its service would: each job's own commands, on a fresh agent."""

import json
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import yaml

from tests.support import stand_in_artifacts
from tests.support.stand_in_agent import interpolate, upload


def _shell(script, folder, environment):
    done = subprocess.run(
        ["sh", "-e", "-c", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    print(f"{folder.name}: exit {done.returncode}\n{done.stdout}{done.stderr}")
    assert "Traceback" not in done.stderr
    return done.returncode


class BuildkiteBuild:
    """No agent ever comes for a queue in `silent`. `of_step` has variables by step key."""

    def __init__(self, fleet, number, silent=(), variables=None, of_step=None):
        self.fleet, self.silent, self.of_step = fleet, silent, of_step or {}
        self.folder = fleet.folder / f"build-{number}"
        self.folder.mkdir()
        self.statuses = {}  # by step key, of each job in turn
        self.environment = fleet.environment | (variables or {})
        self.environment |= {"BUILDKITE": "true", "BUILDKITE_BRANCH": "ci-branch"}
        self.environment |= {
            "BUILDKITE_PIPELINE_SLUG": "owl",
            "BUILDKITE_BUILD_NUMBER": str(number),
        }
        self.environment |= {"STAND_IN_BUILD": str(self.folder)}

    def run(self, name):
        text = (self.fleet.checkout.folder / "ci/pipelines" / name).read_text()
        steps, uploaded = self._upload(text, self.environment), self.folder / "uploaded.jsonl"
        while steps:
            step = steps.pop(0)
            needs = step.get("depends_on")
            queue = step.get("agents", {}).get("queue")
            if queue in self.silent or (needs and self.statuses[needs][-1]):
                continue
            for shard in range(step.get("parallelism", 1)):
                self._run_with_retries(step, shard)
            (self.folder / f"state-{step['key']}").write_text("finished")
            if uploaded.exists():
                for line in uploaded.read_text().splitlines():
                    steps += self._upload(*json.loads(line))
                steps.sort(key=lambda step: -step.get("priority", 0))
                uploaded.unlink()
        return self

    @property
    def annotation(self):
        return (self.folder / "annotation.md").read_text()

    @property
    def report(self):
        return next(self.folder.glob("artifacts/*/nightowl-ci/report"))

    def state(self, key):
        return (self.folder / f"state-{key}").read_text()

    def _upload(self, text, environment):
        steps = interpolate(yaml.safe_load(text), environment)["steps"]
        for step in steps:
            (self.folder / f"state-{step['key']}").write_text("ready")
        return steps

    def _run_with_retries(self, step, shard):
        limits = {
            rule.get("exit_status"): rule["limit"] for rule in step["retry"]["automatic"] or ()
        }
        for tries in range(11):
            agent = self.fleet.fresh_agent()
            job = {"BUILDKITE_JOB_ID": agent.name, "BUILDKITE_RETRY_COUNT": str(tries)}
            job |= {"BUILDKITE_PARALLEL_JOB": str(shard)} if "parallelism" in step else {}
            job |= {"BUILDKITE_ARTIFACT_PATHS": ";".join(step.get("artifact_paths", ()))}
            job |= self.of_step.get(step["key"], {})
            status = _shell(step["command"], agent, self.environment | job | step.get("env", {}))
            self.statuses.setdefault(step["key"], []).append(status)
            for pattern in step.get("artifact_paths", ()):
                upload(self.folder, agent.name, agent, pattern)
            if tries >= limits.get(status, 0):
                return
            (self.folder / f"retried-{agent.name}").touch()


@contextmanager
def github_api(jobs, posts, status=200):
    """A run's jobs, in pages; what is posted is noted in `posts`. It gives the job's variables."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = parse_qs(urlsplit(self.path).query)
            size, page = min(100, int(query["per_page"][0])), int(query["page"][0])
            self._answer({"total_count": len(jobs), "jobs": jobs[(page - 1) * size :][:size]})

        def do_POST(self):
            posts.append(self.path)
            self._answer({})

        def _answer(self, body):
            self.send_response(status if self.headers["Authorization"] == "Bearer token" else 401)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield {
                "GITHUB_ACTIONS": "true",
                "GITHUB_API_URL": f"http://127.0.0.1:{server.server_port}",
                "GITHUB_REPOSITORY": "birds/owl",
                "GITHUB_RUN_ID": "7",
                "GITHUB_RUN_ATTEMPT": "1",
            }
        finally:
            server.shutdown()


class GitHubRun:
    """No runner ever comes for a label in `silent`."""

    def __init__(self, fleet, number, silent=(), inputs=None):
        self.fleet, self.silent, self.number = fleet, silent, number
        self.folder = fleet.folder / f"run-{number}"
        self.folder.mkdir()
        self.statuses, self.jobs, self.posts = {}, [], []
        self._values = {f"inputs.{name}": value for name, value in (inputs or {}).items()}
        self._values |= {"github.token": "token", "github.run_attempt": "1"}

    def run(self, name):
        workflow = yaml.safe_load((self.fleet.checkout.folder / "ci/pipelines" / name).read_text())
        with github_api(self.jobs, self.posts) as variables:
            variables |= {"GITHUB_RUN_ID": str(self.number), "GITHUB_REF_NAME": "ci-branch"}
            variables |= {"GITHUB_STEP_SUMMARY": str(self.folder / "summary.md")}
            for key, job in workflow["jobs"].items():
                if self._is_wanted(job):
                    for shard in job.get("strategy", {"matrix": {"shard": [0]}})["matrix"]["shard"]:
                        self._run_job(key, job, shard, self.fleet.environment | variables)
        return self

    @property
    def annotation(self):
        return (self.folder / "summary.md").read_text()

    @property
    def report(self):
        return self.folder / "artifacts/nightowl-report"

    def _is_wanted(self, job):
        if job.get("if", "").startswith("always()"):
            name = re.fullmatch(r"always\(\) && (\S+) != 'true'", job["if"])[1]
            return self._values.get(name) != "true"
        if "needs" in job and self.statuses[job["needs"]][-1]:
            return False
        if "if" not in job:
            return True
        listed, lane = re.fullmatch(r"contains\(fromJSON\((.*)\), '(.*)'\)", job["if"]).groups()
        return lane in json.loads(self._values[listed])

    def _run_job(self, key, job, shard, environment):
        is_silent = any(f'"{label}"' in job["runs-on"] for label in self.silent)
        self.jobs.append({"name": f"{key} ({shard})", "status": "queued"})
        if is_silent:
            return
        agent, status = self.fleet.fresh_agent(), 0
        self._values["matrix.shard"] = str(shard)
        for step in job["steps"]:
            if self._is_due(step.get("if"), status):
                ended = self._run_step(self._filled(step), agent, environment)
                status = status or (0 if step.get("continue-on-error") else ended)
        outputs = self._filled(job.get("outputs", {}))
        self._values |= {f"needs.{key}.outputs.{name}": value for name, value in outputs.items()}
        self.statuses.setdefault(key, []).append(status)
        self.jobs[-1]["status"] = "completed"

    def _is_due(self, condition, status):
        if condition in (None, "always()"):
            return bool(condition) or not status
        name, wanted = re.fullmatch(r"always\(\) && (\S+) == '(.*)'", condition).groups()
        return self._values.get(name) == wanted

    def _run_step(self, step, agent, environment):
        options, artifacts = step.get("with", {}), self.folder / "artifacts"
        if "run" in step:
            output = self.folder / "output"
            output.write_text("")
            variables = {"GITHUB_OUTPUT": str(output), **step.get("env", {})}
            status = _shell(step["run"], agent, environment | variables)
            for name, _, value in (line.partition("=") for line in output.read_text().splitlines()):
                self._values[f"steps.{step.get('id')}.outputs.{name}"] = value
            return status
        if step["uses"].startswith("actions/upload-artifact"):
            stand_in_artifacts.upload(options, agent, artifacts)
        elif step["uses"].startswith("actions/download-artifact"):
            stand_in_artifacts.download(options, agent, artifacts)
        return 0

    def _filled(self, value):
        if isinstance(value, dict):
            return {key: self._filled(inner) for key, inner in value.items()}
        if isinstance(value, str):
            return re.sub(r"\$\{\{ (.*?) \}\}", lambda m: self._values.get(m[1], ""), value)
        return value
