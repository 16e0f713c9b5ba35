"""One trial of a check against one fault that is planted in real vLLM."""

import time

from evals.client import RequestError
from evals.gsm8k.config import Gsm8kConfig
from evals.gsm8k.questions import ask
from evals.gsm8k.scoring import passes
from evals.traffic.generate import TrafficGenerator
from evals.traffic.session import RoundReport, TrafficSession
from harness.checks.gsm8k import dataset_for
from harness.checks.traffic_faults import diagnosis_of
from harness.engine.forking import ForkServers
from harness.engine.server import EngineDiedError
from harness.matrix import load_matrix
from tests.support.planted.sitecustomize import WATCH
from tests.support.planted_vllm import PlantedServer
from tests.support.real import MATRIX, SMALLEST_MODEL

_SURVEY = "each option"  # the first round
_GSM8K_TOKENS = 64  # of the shipped gate's 256


class Engine:
    """The server of one shipped check, with the faults in it. It starts again when it is lost."""

    def __init__(self, check_name, folder):
        self.check = load_matrix(MATRIX).checks[check_name].on_lane("cpu")
        self.surveyed = None
        self._folder = folder
        self._forks = ForkServers()
        self._server = None

    def with_fault(self, name):
        if self._server is not None:
            try:
                self._server.check_alive()
                self._server.switch(name)
                return self._server
            except (EngineDiedError, RequestError, AssertionError):
                self._server.stop()
        arguments = self.check.server("cpu").arguments
        self._server = PlantedServer(self._folder, arguments, forks=self._forks).__enter__()
        self._server.switch(name)
        return self._server

    def close(self):
        if self._server is not None:
            self._server.stop()
        self._forks.close()


class _ChosenRounds(TrafficSession):
    """The same requests as the whole session's, less the rounds that are not `chosen`."""

    chosen = None
    surveyed = None  # an earlier session, whose survey of the server met no fault

    def _begin(self):
        if self.surveyed is None or self.chosen is None or _SURVEY in self.chosen:
            yield from super()._begin()
        else:
            self.profile, self.noise = self.surveyed.profile, self.surveyed.noise
            self._generator = TrafficGenerator(self.profile, self._seed, self._longest)

    def _play(self, traffic):
        if self.chosen is None or traffic.name in self.chosen:
            return super()._play(traffic)
        return RoundReport(traffic.name, traffic.trace, [])


def traffic_trial(engine, fault, seed, healthy):
    """Send the default budget, up to the first violation that `healthy` does not have too.

    To save time, the rounds in which the healthy run reached the fault are tried alone first.
    Those that kill a healthy vLLM 0.32 on a CPU are left out, as they can tell nothing apart.
    """
    if healthy is None:
        return _send(engine, fault, seed, known=(), chosen=None)
    likely = [name for name, reached in healthy["reached"].items() if fault in reached]
    if 0 < len(likely) < len(healthy["reached"]) - 1:
        trial = _send(engine, fault, seed, healthy["violations"], likely)
        if trial["caught"]:
            return trial
    return _send(engine, fault, seed, healthy["violations"], None)


def _send(engine, fault, seed, known, chosen):
    server = engine.with_fault(fault)
    session = _ChosenRounds(server.client(), seed)
    session.chosen, session.surveyed = chosen, engine.surveyed
    expected = {each.signature for each in engine.check.expected}
    began, found, reached = time.monotonic(), {}, {}
    try:
        for report in session.rounds():
            reached[report.name] = sorted(server.reached())
            for violation in report.violations:
                is_expected = fault != WATCH and diagnosis_of(violation).signature in expected
                if violation.title not in known and not is_expected:
                    found.setdefault(violation.title, violation.detail[:300])
            if found and fault != WATCH:
                break
    except RequestError as error:
        reached["the last"] = sorted(server.reached())
        found[error.title] = str(error)[:300]
    if fault == WATCH or reached.get(_SURVEY) == []:
        engine.surveyed = session
    return {
        # A violation is not to the credit of a fault that never acted.
        "caught": bool(found) and any(fault in names for names in reached.values()),
        "violations": found,
        "reached": reached,
        "seconds": round(time.monotonic() - began),
    }


def gsm8k_trial(engine, fault, seed, healthy):
    """Ask the shipped gate's questions. `changed` is what a gate of any strictness could see."""
    if healthy and fault not in healthy["reached"]:
        return {"caught": False, "changed": False}  # it would be the healthy run again
    server, shipped = engine.with_fault(fault), engine.check.config
    smaller = {"model_name": SMALLEST_MODEL, "max_tokens": _GSM8K_TOKENS}
    config = Gsm8kConfig.model_validate(shipped.model_dump() | smaller)
    rows, patience = range(config.num_questions), config.request_timeout_seconds
    try:
        answers = list(ask(server.client(), config, dataset_for("cpu"), rows, patience))
    except RequestError as error:
        return {"caught": True, "changed": True, "error": str(error)[:300]}
    correct, texts = sum(answer.correct for answer in answers), [answer.text for answer in answers]
    return {
        "caught": not passes(correct, len(answers), config.accuracy_threshold, config.tolerance),
        "changed": bool(healthy) and texts != healthy["texts"],
        "texts": texts,
        "reached": sorted(server.reached()),
    }
