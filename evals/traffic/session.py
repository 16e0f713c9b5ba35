"""One seed's traffic against one server: survey it, then generate, play and judge each round."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from evals.client import Client, RequestError
from evals.traffic.composer import LONGEST_TOKENS, TrafficRound
from evals.traffic.coverage import Coverage
from evals.traffic.dialect import CHUNK_TOKENS
from evals.traffic.generate import TrafficGenerator
from evals.traffic.judge import Violation, judge, probe_violation
from evals.traffic.material import Profile
from evals.traffic.play import Fate, Played, fate_of, gauges, play, sender, stalled_error
from evals.traffic.rules import ANSWERED
from evals.traffic.rules.noise import measure_noise
from evals.traffic.rules.witness import Noise, UnansweredProbeError
from evals.traffic.survey import left_out_by, survey
from evals.traffic.trace import Trace

ROUNDS = 8  # in the default budget


@dataclass(frozen=True)
class RoundReport:
    name: str
    trace: Trace
    violations: list[Violation]


class TrafficSession:
    """Iterate `rounds()`, and then `risky_rounds()` if the engine may be lost."""

    def __init__(
        self,
        client: Client,
        seed: int,
        *,
        scorer: Client | None = None,
        chunk_tokens: int = CHUNK_TOKENS,
        longest_tokens: int = LONGEST_TOKENS,
        tolerance: float | None = None,
    ) -> None:
        self.profile, self.noise, self.coverage = (
            Profile(chunk_tokens=chunk_tokens),
            Noise(),
            Coverage(),
        )
        self.fate: Fate = "alive"
        self.has_played_every_round = False
        self._client, self._scorer, self._seed = client, scorer, seed
        self._longest, self._tolerance = longest_tokens, tolerance
        self._generator: TrafficGenerator | None = None

    def rounds(
        self, seconds: float | None = None, *, fill_cache: bool = False
    ) -> Iterator[RoundReport]:
        """A fixed amount of work, or with `seconds` rounds until that time has passed.

        It ends early if the engine dies. If the engine stalls, RequestError is raised.
        """
        deadline = None if seconds is None else time.monotonic() + seconds
        try:
            yield from self._begin()
        except UnansweredProbeError as error:
            if error.reply.is_refusal:
                status, complaint = error.reply.status, error.reply.error
                raise RequestError(
                    f"{error.route} answered HTTP {status}", complaint, status=status
                ) from None
            self.fate = fate_of(self._client)
            violation = probe_violation(error, self.fate)
            requests = [violation.request] if violation.request else []
            yield RoundReport("the first requests", Trace(requests=requests), [violation])
        for traffic in self._generator.filling_rounds() if self._generator and fill_cache else ():
            began = time.monotonic()
            if self.fate == "alive" and (report := self._play_unscored(traffic)[1]).violations:
                yield report
            deadline = deadline and deadline + time.monotonic() - began
        while self._generator and self.fate == "alive":
            for traffic in self._generator.rounds():
                yield self._play(traffic)
                if self.fate != "alive" or (deadline and time.monotonic() > deadline):
                    return
            self.has_played_every_round = True
            if deadline is None:
                return

    def risky_rounds(self) -> Iterator[RoundReport]:
        for traffic in self._generator.risky_rounds() if self._generator else ():
            if self.fate == "alive":
                yield self._play(traffic)

    def _begin(self) -> Iterator[RoundReport]:
        client, scorer = self._client, sender(self._scorer or self._client)
        self.profile = survey(client, self.profile.chunk_tokens)
        self.noise = measure_noise(sender(client), self.profile.is_vllm, scorer)
        if self._tolerance is not None and self.noise.tolerance is not None:
            self.noise = replace(self.noise, tolerance=self._tolerance)
        traffic = TrafficGenerator(self.profile, 0).survey_round()
        played, report = self._play_unscored(traffic)
        self.profile = replace(self.profile, left_out=left_out_by(traffic, played, self.profile))
        self._generator = TrafficGenerator(self.profile, self._seed, self._longest)
        yield report

    def _play_unscored(self, traffic: TrafficRound) -> tuple[Played, RoundReport]:
        played = play(traffic.trace, self._client)
        ruling = judge(played, self._client, self.noise, rules=[ANSWERED])
        self.coverage.requests += len(played.flights)
        self._note(ruling.fate)
        return played, RoundReport(traffic.name, traffic.trace, ruling.violations)

    def _play(self, traffic: TrafficRound) -> RoundReport:
        played = play(traffic.trace, self._client)
        after = gauges(self._client) if played.fate == "alive" else None
        chunk = self.profile.chunk_tokens
        ruling = judge(played, self._client, self.noise, scorer=self._scorer, chunk_tokens=chunk)
        self.coverage.add(traffic, played, after, ruling)
        self._note(ruling.fate)
        return RoundReport(traffic.name, traffic.trace, ruling.violations)

    def _note(self, fate: Fate) -> None:
        self.fate = fate
        if fate == "stalled":
            raise stalled_error()
