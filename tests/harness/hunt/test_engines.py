"""An engine for each commit: Python files over an installed one, wheels, and images."""

import functools
import json
import os
import py_compile
import shlex
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness.hunt.builds import container
from tests.support import stand_in_docker
from tests.support.engines import living, scripted_command, wait_until, write_matrix
from tests.support.wheels import publish_vllm

LOGPROBS = {"kind": "logprobs", "model": "scripted", "expected_nll": 2}


def verify(hunt, repo, ends, *options, **keys):
    where = ("--repo", repo.folder, "--before", ends[0], "--after", ends[1])
    return hunt("verify", "it", *where, "--max-runs", 2, *options, "--json", **keys)


def failures(result):
    return [
        (result.json[side]["failures"], result.json[side]["attempts"])
        for side in ("before", "after")
    ]


def write_program(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{content}\n")
    path.chmod(0o755)


def in_engine(code):
    return {"it": {"kind": "command", "command": ["{python}", "-c", code]}}


@pytest.fixture
def installed(tmp_path):
    """A Python whose `vllm` has a kernel, and a file that no commit has."""
    package = tmp_path / "site" / "vllm"
    package.mkdir(parents=True)
    for name in ("__init__.py", "later.py", "_C.so"):
        (package / name).write_text("")
    python = tmp_path / "engine" / "python"
    write_program(python, f'PYTHONPATH=$PYTHONPATH:{package.parent} exec {sys.executable} -S "$@"')
    return python


def test_python_files_run_over_the_installed_kernels(hunt, repo, tmp_path, installed):
    ends = [
        repo.commit(f"{status}", {"vllm/__init__.py": f"status = {status}"}) for status in (1, 0)
    ]
    code = "import os, vllm; names = os.listdir(vllm.__path__[0]); "
    code += "assert '_C.so' in names and 'later.py' not in names; os._exit(vllm.status)"
    write_matrix(tmp_path, in_engine(code), engine={"python": str(installed)})
    assert failures(verify(hunt, repo, ends)) == [(1, 1), (0, 1)]


def test_only_unchanged_files_run_from_the_installed_bytecode(hunt, repo, tmp_path, installed):
    source = tmp_path / "site" / "vllm" / "__init__.py"
    source.write_text("status = 1")
    compiled = py_compile.compile(str(source))
    ends = [repo.commit(f"{n}", {"vllm/__init__.py": f"status = {n}"}) for n in (1, 0)]
    code = "import os, vllm; print(os.path.realpath(vllm.__cached__)); os._exit(vllm.status)"
    write_matrix(tmp_path, in_engine(code), engine={"python": str(installed)})

    result = verify(hunt, repo, ends, env={"PYTHONUNBUFFERED": "1"})

    assert failures(result) == [(1, 1), (0, 1)]
    assert sum(compiled in log.read_text() for log in tmp_path.glob("**/logs/*/*.log")) == 1


def test_python_files_are_refused_when_the_range_touches_kernels(hunt, repo, tmp_path, installed):
    good = repo.commit("good", {"vllm/__init__.py": ""})
    kernel = repo.commit("kernel", {"csrc/moe.cu": ""})
    bad = repo.commit("revert", {"csrc/moe.cu": None})
    write_matrix(tmp_path, in_engine("pass"), engine={"python": str(installed)})

    result = hunt("bisect", "it", "--repo", repo.folder, "--good", good, "--bad", bad)

    assert result.status == 2
    assert f"commit {kernel[:12]} touches kernels (csrc/moe.cu)" in result.err
    assert "differ in kernels" in verify(hunt, repo, [good, kernel]).err


def test_a_build_that_makes_no_engine_is_refused(hunt, repo, tmp_path, installed):
    write_matrix(tmp_path, in_engine("pass"), engine={"python": str(installed)})
    result = verify(hunt, repo, [repo.commit("a"), repo.commit("b")], "--build", "true")
    assert (result.status, "neither .venv/ nor vllm/" in result.err) == (2, True)


def test_a_command_engine_is_the_commits_own(hunt, repo, tmp_path, journal):
    serve = shlex.join(scripted_command(tmp_path))
    ends = [repo.commit("x", {"serve": f'#!/bin/sh\nexec {serve} --nll {n} "$@"'}) for n in (9, 2)]
    engine = {"kind": "command", "command": ["./serve", "--port", "{port}"]}
    write_matrix(tmp_path, {"it": LOGPROBS}, engine=engine)
    assert failures(verify(hunt, repo, ends)) == [(1, 1), (0, 1)]


@pytest.fixture
def index(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"NIGHTOWL_VLLM_WHEELS_URL": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()


def test_wheels_are_the_commits_own(hunt, repo, tmp_path, index):
    commits = [repo.commit(name, {"vllm/__init__.py": "raise SystemExit"}) for name in "abcd"]
    for commit, held in zip(commits, (commits[0], commits[1], commits[0]), strict=False):
        publish_vllm(tmp_path / "index" / commit / "cpu", f"0.1.dev1+g{held[:9]}")
    code = f"from vllm._version import __version__ as v; assert '{commits[0][:9]}' not in v"
    write_matrix(tmp_path, in_engine(code))

    def from_wheels(after):
        return verify(hunt, repo, [commits[0], after], "--build-from", "wheel", env=index)

    assert failures(from_wheels(commits[1])) == [(1, 1), (0, 1)]
    assert f"not commit {commits[2]}" in from_wheels(commits[2]).err
    assert "there is no wheel" in from_wheels(commits[3]).json["summary"]


class Docker:
    """The daemon of the stand-in `docker`: the parent of its containers."""

    def __init__(self, folder):
        self.registry, self.images = folder / "registry", folder / "images"
        self.containers = {}
        self.images.mkdir()
        client = f'exec {sys.executable} -IS {stand_in_docker.__file__} "$@"'
        write_program(folder / "bin" / "docker", client)
        self.env = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "HF_HOME": str(folder / "hf")}
        self.env |= {"REGISTRY": str(self.registry), "IMAGES": str(self.images)}
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind("images/daemon.sock")  # relative, as a socket's path must be short
        self.listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def publish(self, commit, held, serve):
        image = self.registry / f"ci-{commit}"
        write_program(image / "bin" / "python3", f'exec {sys.executable} -S "$@"')
        write_program(image / "vllm" / "__init__.py", "")
        (image / "vllm" / "_version.py").write_text(f"__version__ = '0.1.dev1+g{held[:9]}'")
        write_program(image / "bin" / "vllm", f'exec {shlex.join(serve)} "$@"')

    def remove(self, name):
        with suppress(KeyError, ProcessLookupError):
            os.killpg(self.containers[name].pid, signal.SIGKILL)

    def running(self):
        return living(process.pid for process in self.containers.values())

    def _accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self._answer, args=[client], daemon=True).start()

    def _answer(self, client):
        message, streams, _, _ = socket.recv_fds(client, 1 << 16, 2)
        request, status = json.loads(message), 0
        if streams:
            process = self.containers[request["name"]] = subprocess.Popen(
                request["command"],
                env=request["env"],
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[1],
                start_new_session=True,
            )
            for stream in streams:
                os.close(stream)
            status = process.wait()
        self.remove(request["name"])  # a container ends with its first process
        with client, suppress(OSError):
            client.sendall(str(status).encode())


@pytest.fixture
def docker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docker = Docker(tmp_path)
    yield docker
    docker.listener.shutdown(socket.SHUT_RDWR)
    docker.listener.close()
    for name in docker.containers:
        docker.remove(name)


@pytest.mark.slow
def test_images_are_verified_run_and_evicted(hunt, repo, tmp_path, docker, journal):
    commits = [repo.commit(name) for name in "abc"]
    for commit, held, nll in zip(commits, [*commits[:2], commits[0]], (9, 2, 2), strict=True):
        docker.publish(commit, held, scripted_command(tmp_path, "--nll", nll))
    write_matrix(tmp_path, {"it": LOGPROBS | {"env": {"MINE": "1"}}})
    from_images = ("--build-from", "ci:{commit}")

    assert failures(verify(hunt, repo, commits[:2], *from_images, env=docker.env)) == [
        (1, 1),
        (0, 1),
    ]
    assert docker.running() == []
    first, second = (start["environment"] for start in journal.starts())
    assert (first["MINE"], "RUNS" in first) == ("1", False)
    assert first["VLLM_CACHE_ROOT"] != second["VLLM_CACHE_ROOT"]

    no_room = docker.env | {"NIGHTOWL_BUILD_CACHE_GIB": "0"}
    wrong = verify(hunt, repo, commits[::2], *from_images, env=no_room)
    assert f"holds vLLM {commits[0][:9]}, not this commit" in wrong.json["summary"]
    assert [path.name for path in docker.images.iterdir()] == ["daemon.sock"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_container_outlives_its_starter(docker, number):
    call = [sys.executable, "-IS", Path(container.__file__), "image", "cpu", "sleep", "60"]
    with subprocess.Popen(call, env=os.environ | docker.env) as starter:
        wait_until(docker.running)
        starter.send_signal(number)
    wait_until(lambda: not docker.running(), 10)
