"""A stand-in for an OpenAI-compatible server, whose behaviour a test scripts with options.

It also takes `serve MODEL` and ignores vLLM's options, so that it can stand in for `vllm`.
"""

import argparse
import json
import os
import re
import resource
import signal
import socketserver
import subprocess
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler
from pathlib import Path

# A worker as vLLM makes them: titled, in a session of its own, with its environment gone.
WORKER = (
    "import ctypes, os, signal, sys, time;"
    "ctypes.CDLL(None).prctl(15, sys.argv[1].encode(), 0, 0, 0);"
    "sys.argv[2] == 'deaf' and signal.signal(signal.SIGTERM, signal.SIG_IGN);"
    "print(flush=True); time.sleep(300)"
)
SLEEP_FAULTS = ["stays-awake", "stays-asleep", "corrupts", "corrupts-decode"]
CHAT_MARK = "<|assistant|>"


def parse_options():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--port", type=int)
    parser.add_argument("--version", action="version", version="9.9.9.dev1+gabc123def")
    parser.add_argument("--journal", type=Path, help="where to note pids and requests")
    parser.add_argument("--answers", type=Path, help="JSON: question -> completion")
    parser.add_argument("--say", action="append", default=[], help="a line to log at start-up")
    parser.add_argument("--start", choices=["ready", "exit", "hang"], default="ready")
    parser.add_argument("--worker", help="the title of a child process")
    parser.add_argument("--deaf", action="store_true", help="the tree ignores SIGTERM")
    parser.add_argument("--fault", help="what goes wrong with completions")
    parser.add_argument("--fault-after", type=int, default=0, help="requests before the fault")
    parser.add_argument("--last-words", default="", help="logged with the fault")
    parser.add_argument("--nll", type=float, default=2.0)
    parser.add_argument("--decode-error", type=float, default=0, help="in generated tokens' scores")
    parser.add_argument("--context", type=int, default=2048)
    parser.add_argument("--sound-up-to", type=int, default=10**9, help="a position")
    parser.add_argument("--chat-nll", type=float, help="without it, there is no chat template")
    parser.add_argument("--on-stop", type=int, help="the signal by which it answers SIGTERM")
    parser.add_argument("--stop-words", default="", help="logged on SIGTERM")
    parser.add_argument("--rpc-result", type=json.loads, help="of each worker")
    parser.add_argument("--sleep-fault", choices=SLEEP_FAULTS)
    parser.add_argument("--hold-mib", type=int, default=0, help="memory that it really holds")
    parser.add_argument("--on-sleep", choices=["frees", "keeps"], default="frees")
    parser.add_argument("--backlog", type=int, default=1024)
    parser.add_argument("--api-key")
    parser.add_argument("--metrics", default="")
    return parser.parse_known_args()[0]


class Engine:
    def __init__(self, options):
        self.options = options
        self.answers = json.loads(options.answers.read_text()) if options.answers else {}
        self.lock = threading.Lock()
        self.requests = 0
        self.nll = options.nll
        self.decode_error = options.decode_error
        self.vocabulary = {}
        self.sleeping = False
        self.healthy = True
        self.worker = None
        self.memory = b"x" * (options.hold_mib << 20)

    def note(self, **event):
        if self.options.journal:
            with self.lock, self.options.journal.open("a") as journal:
                journal.write(json.dumps(event) + "\n")

    def start_worker(self):
        hearing = "deaf" if self.options.deaf else "hears"
        command = [sys.executable, "-IS", "-c", WORKER, self.options.worker, hearing]
        self.worker = subprocess.Popen(
            command, env={}, start_new_session=True, stdout=subprocess.PIPE
        )
        self.worker.stdout.readline()

    def next_fault(self):
        with self.lock:
            self.requests += 1
            return self.options.fault if self.requests > self.options.fault_after else None

    def text_for(self, prompt):
        question = prompt.rpartition("Question: ")[2].rpartition("\nAnswer:")[0]
        if question in self.answers:
            return self.answers[question]
        if sum_asked := re.fullmatch(r"What is (\d+) plus (\d+)\?", question):
            return f" It is {int(sum_asked[1]) + int(sum_asked[2])}."
        return " the quick brown fox"

    def split(self, prompt):
        """A token is a word, and its id the order in which the engine came to know it."""
        if isinstance(prompt, str):
            return re.findall(r"\s*\S+", prompt) or [prompt]
        words = list(self.vocabulary)
        return [words[number] for number in prompt]

    def ids_of(self, prompt):
        words = self.split(prompt)
        with self.lock:
            return [self.vocabulary.setdefault(word, len(self.vocabulary)) for word in words]

    def logprobs_for(self, prompt):
        tokens = [*self.split(prompt), " next"]
        nll = self.options.chat_nll if CHAT_MARK in tokens else self.nll
        values = [(zlib.crc32(token.encode()) % 21 - 10) / 1000 - nll for token in tokens]
        values[self.options.sound_up_to :] = [-11.0] * len(values[self.options.sound_up_to :])
        return {"tokens": tokens, "token_logprobs": [None, *values[1:]]}

    def generated_logprobs(self, prompt, text, fault):
        answer = self.ids_of(text)
        read = self.logprobs_for(self.ids_of(prompt) + answer)
        tokens, values = (read[key][-len(answer) - 1 : -1] for key in ("tokens", "token_logprobs"))
        values = [value - self.decode_error for value in values]
        tops = [{token: value} for token, value in zip(tokens, values, strict=True)]
        if fault == "unlikely":
            tops[-1][" likelier"] = values[-1] / 2
        return {"tokens": tokens, "token_logprobs": values, "top_logprobs": tops}


class Handler(BaseHTTPRequestHandler):
    engine = None

    def log_message(self, *_):
        pass

    def reply(self, body, status=200):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        engine = self.engine
        if self.path == "/health":
            self.reply(b"", 200 if engine.healthy else 503)
        elif self.path == "/is_sleeping":
            self.reply({"is_sleeping": engine.sleeping})
        elif self.path == "/metrics":
            self.reply(engine.options.metrics.replace("{clock}", str(time.monotonic())).encode())
        else:
            self.reply({"detail": "Not Found"}, 404)

    def do_POST(self):
        engine, options = self.engine, self.engine.options
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        engine.note(route=self.path, body=body)
        key = options.api_key
        if key and self.headers.get("Authorization") != f"Bearer {key}":
            self.reply({"error": "Unauthorized"}, 401)
        elif self.path.startswith("/v1/"):
            self.complete(body)
        elif self.path == "/tokenize":
            self.tokenize(body)
        elif self.path == "/collective_rpc":
            self.reply({"results": [options.rpc_result]})
        else:
            self.sleep_or_wake()
            self.reply({"success": True})

    def tokenize(self, body):
        engine = self.engine
        if "prompt" in body:
            ids = engine.ids_of(body["prompt"])
        elif engine.options.chat_nll is None:
            return self.reply({"error": {"message": "you must provide a chat template"}}, 400)
        else:
            ids = engine.ids_of(body["messages"][-1]["content"]) + engine.ids_of(CHAT_MARK)
        size = engine.options.context
        return self.reply({"count": len(ids), "max_model_len": size, "tokens": ids})

    def sleep_or_wake(self):
        engine, fault = self.engine, self.engine.options.sleep_fault
        if self.path.startswith("/sleep"):
            engine.sleeping = fault != "stays-awake"
            if engine.options.on_sleep == "frees":
                engine.memory = b""
        elif self.path in ("/wake_up", "/wake_up?tags=kv_cache"):
            engine.sleeping = fault == "stays-asleep"
            engine.nll += 0.5 if fault == "corrupts" else 0
            engine.decode_error += 0.5 if fault == "corrupts-decode" else 0

    def complete(self, body):
        engine, fault = self.engine, self.engine.next_fault()
        if fault and engine.options.last_words:
            print(engine.options.last_words, flush=True)
        if fault == "exit":
            os._exit(0)
        if fault == "kill-worker":
            os.kill(engine.worker.pid, signal.SIGSEGV)
        if fault == "unhealthy":
            engine.healthy = False
        if fault in ("hang", "kill-worker", "unhealthy"):
            time.sleep(300)
        if fault == "http-500":
            return self.reply({"error": {"message": "the scripted fault"}}, 500)
        if fault == "nonsense":
            return self.reply(b"<html>hello</html>")
        prompt = body["prompt"] if "prompt" in body else body["messages"][-1]["content"]
        if fault == "no-echo" and body.get("echo"):
            return self.reply({"error": {"message": "Only no echo is supported"}}, 500)
        faulty = {"null": None, "wrong": " 0", "babble": "!!!!", "commas": " , , ,"}
        text = faulty.get(fault, engine.text_for(prompt if isinstance(prompt, str) else ""))
        choice = {"text": text} if "prompt" in body else {"message": {"content": text}}
        choice["finish_reason"] = {"abort": "abort", "cut-short": "length"}.get(fault, "stop")
        if body.get("echo") and fault != "no-logprobs":
            choice["logprobs"] = engine.logprobs_for(prompt[:9] if fault == "few" else prompt)
        elif body.get("logprobs") and "prompt" in body and text and fault != "no-logprobs":
            choice["logprobs"] = engine.generated_logprobs(prompt, text, fault)
        if body.get("return_token_ids") and text and fault != "no-ids":
            choice |= {"prompt_token_ids": engine.ids_of(prompt), "token_ids": engine.ids_of(text)}
        return self.reply({"choices": [choice], "usage": {"completion_tokens": 4}})


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True

    def handle_error(self, *_):
        """Clients hang up on purpose."""


def stop(options):
    print(options.stop_words, flush=True)
    if options.on_stop:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), options.on_stop)
    os._exit(0)


def main(engine_class=Engine, handler=Handler):
    options = parse_options()
    engine = handler.engine = engine_class(options)
    if options.deaf:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if options.on_stop or options.stop_words:
        signal.signal(signal.SIGTERM, lambda *_: stop(options))
    if options.worker:
        engine.start_worker()
    pids = [os.getpid(), *([engine.worker.pid] if engine.worker else [])]
    engine.note(started=pids, arguments=sys.argv[1:], environment=dict(os.environ))
    for line in options.say:
        print(line, flush=True)
    if options.start == "exit":
        sys.exit(1)
    if options.start == "hang":
        time.sleep(300)
    Server.request_queue_size = options.backlog
    Server(("127.0.0.1", options.port), handler).serve_forever()


if __name__ == "__main__":
    main()
