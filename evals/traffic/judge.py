"""Judge a played trace by the rules, one request at a time."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from evals.client import Client
from evals.parallel import in_order
from evals.traffic.dialect import CHUNK_TOKENS
from evals.traffic.play import Fate, Flight, Played, fate_of, sender
from evals.traffic.rules import ANSWERED, CACHE, RULES, has_twin, prompt_tokens
from evals.traffic.rules.answers import Exchange, read_exchange
from evals.traffic.rules.cache import cache_is_given_back
from evals.traffic.rules.shape import traced_to_its_options, unanswered
from evals.traffic.rules.witness import Breach, Noise, UnansweredProbeError, Witness
from evals.traffic.trace import Request

DIED = "the engine died"
_LONG_PROMPT_TOKENS = 64
_TWINS_AT_ONCE = 12


class Violation(msgspec.Struct, frozen=True, kw_only=True):
    """One request that broke one rule."""

    rule: str
    symptom: str  # the same for every request that the fault hits
    detail: str
    request: Request | None = None  # None if no single request is to blame
    neighbours: list[Request] = []  # in flight beside it
    answer: Any = None
    other_answer: Any = None  # what it was held against

    @property
    def title(self) -> str:
        return f"{self.rule}: {self.symptom}"


@dataclass
class Ruling:
    violations: list[Violation] = field(default_factory=list)
    judged: Counter[str] = field(default_factory=Counter)  # requests, by rule
    fate: Fate = "alive"


def judge(
    played: Played,
    client: Client,
    noise: Noise,
    *,
    rules: Collection[str] | None = None,
    scorer: Client | None = None,
    chunk_tokens: int = CHUNK_TOKENS,
) -> Ruling:
    """Ask the server what the rules need to know, so call it while nothing else is played.

    `rules` narrows them by name. `scorer` is a second server, which then does the scoring.
    """
    ruling = Ruling(fate=played.fate)
    if played.fate != "alive":
        ruling.violations += [_death(played.flights)] if played.fate == "dead" else []
        return ruling
    witness = Witness(sender(client), noise, played.trace.end_token, sender(scorer or client))
    judging = _Judging(played, client, witness, ruling, rules)
    exchanges = list(judging.readable())
    judging.judge_cache()
    if rules is None:
        _ask_twins([exchange for _, exchange in exchanges], witness, chunk_tokens)
    # The longest first, since its scoring answers for those that begin like it.
    for flight, exchange in sorted(exchanges, key=lambda pair: -prompt_tokens(pair[1])):
        judging.judge_request(flight, exchange)
    return ruling


def probe_violation(error: UnansweredProbeError, fate: Fate) -> Violation:
    """A rule's own question is a valid request too."""
    request = Request(id=-1, route=error.route, body=error.body or {})
    breach = unanswered(error.route, request.body, error.reply)
    symptom = breach.symptom if breach and fate == "alive" else DIED
    return Violation(rule=ANSWERED, symptom=symptom, detail=str(error), request=request)


@dataclass
class _Judging:
    played: Played
    client: Client
    witness: Witness
    ruling: Ruling
    rules: Collection[str] | None

    def readable(self) -> Iterator[tuple[Flight, Exchange]]:
        for flight in self.played.flights:
            request, reply = flight.request, flight.reply
            if flight.hung_up or reply.is_refusal:
                continue
            self.ruling.judged[ANSWERED] += 1
            if breach := unanswered(request.route, request.body, reply):
                if reply.status and reply.error and not reply.hides_nan:
                    traced = traced_to_its_options(request.route, request.body, self.witness)
                    breach = traced or breach
                self._record(ANSWERED, breach, flight, reply.parts)
            else:
                exchange = read_exchange(request.route, request.body, reply)
                exchange.beside = [other.body for other in self._beside(flight)]
                yield flight, exchange

    def judge_cache(self) -> None:
        before, flights = self.played.before, self.played.flights
        if before is None or before.requests or not self._wants(CACHE):
            return
        left = [flight.request for flight in flights if flight.hung_up]
        try:
            sequences = sum(int(request.body.get("n") or 1) for request in left)
            breach = cache_is_given_back(before, sequences, self.witness)
        except UnansweredProbeError as error:
            self._probe_failed(error)
            return
        self.ruling.judged[CACHE] += len(flights)
        if breach:
            self.ruling.violations.append(
                Violation(rule=CACHE, symptom=breach.symptom, detail=breach.detail, neighbours=left)
            )

    def judge_request(self, flight: Flight, exchange: Exchange) -> None:
        broken: set[str] = set()
        for rule in RULES:
            is_due = self._wants(rule.name) and not broken.intersection(rule.unless)
            is_due = is_due and (rule.name == "counts" or bool(exchange.outputs))
            if self.ruling.fate != "alive" or not is_due:
                continue
            if not rule.applies(exchange, self.witness):
                continue
            try:
                breaches = {each.symptom: each for each in rule.check(exchange, self.witness)}
            except UnansweredProbeError as error:
                self._probe_failed(error)
                continue
            self.ruling.judged[rule.name] += 1
            for breach in breaches.values():
                broken.add(rule.name)
                self._record(rule.name, breach, flight, list(map(asdict, exchange.outputs)))

    def _wants(self, name: str) -> bool:
        """A wanted rule needs those that would keep it from being judged."""
        needed = {
            other for rule in RULES if rule.name in (self.rules or ()) for other in rule.unless
        }
        return self.rules is None or name in self.rules or name in needed

    def _beside(self, flight: Flight) -> list[Request]:
        return [other.request for other in self.played.flights if flight.overlaps(other)]

    def _record(self, rule: str, breach: Breach, flight: Flight, answer: Any) -> None:
        violation = Violation(
            rule=rule,
            symptom=breach.symptom,
            detail=breach.detail,
            request=flight.request,
            neighbours=self._beside(flight),
            answer=answer,
            other_answer=breach.other,
        )
        self.ruling.violations.append(violation)

    def _probe_failed(self, error: UnansweredProbeError) -> None:
        if not error.reply.is_refusal:
            self.ruling.fate = fate_of(self.client)
            self.ruling.violations.append(probe_violation(error, self.ruling.fate))


def _ask_twins(exchanges: list[Exchange], witness: Witness, chunk_tokens: int) -> None:
    """Ahead of the rules and side by side, though never so many that a prefill is split."""

    def ask(exchange: Exchange) -> None:
        with suppress(UnansweredProbeError):  # the rule asks again, and reports it
            witness.twin(exchange)

    batches: list[list[Exchange]] = [[]]
    for exchange in (each for each in exchanges if has_twin(each, witness)):
        batch = [*batches[-1], exchange]
        sequences = sum(len(each.outputs) for each in batch)
        if sum(map(prompt_tokens, batch)) + sequences > chunk_tokens or sequences > _TWINS_AT_ONCE:
            batches.append([])
        batches[-1].append(exchange)
    for batch in batches:
        list(in_order(ask, batch, len(batch)))


def _death(flights: list[Flight]) -> Violation:
    broken = [f for f in flights if f.reply.error and not f.reply.is_refusal and not f.hung_up]
    first = min(broken or flights, key=lambda flight: flight.ended)
    beside = [other.request for other in flights if first.overlaps(other)]
    body, symptom = first.request.body, DIED
    is_long = isinstance(body.get("prompt"), list) and len(body["prompt"]) > _LONG_PROMPT_TOKENS
    if not beside and is_long and Exchange("", body, [], None).is_seeded:
        symptom += " of a lone seeded request with a long prompt"
    detail = f"the first request that it left got: {first.reply.error}"
    return Violation(
        rule=ANSWERED, symptom=symptom, detail=detail, request=first.request, neighbours=beside
    )
