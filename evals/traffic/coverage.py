"""What the traffic really exercised, counted from the answers rather than from the plan."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, product

from evals.traffic.composer import TrafficRound
from evals.traffic.dialect import Gauges
from evals.traffic.judge import Ruling
from evals.traffic.pairs import Pair, pairs_of
from evals.traffic.play import Played
from evals.traffic.rules.answers import read_exchange
from evals.traffic.rules.shape import unanswered


@dataclass
class Coverage:
    requests: int = 0
    hang_ups: int = 0
    most_at_once: int = 0
    longest_tokens: int = 0  # of a prompt with its answer
    preemptions: int | None = None  # None for a server that does not count them
    cache_hits: int | None = None
    pairs: set[Pair] = field(default_factory=set)  # of options, in one request
    neighbour_pairs: set[Pair] = field(default_factory=set)  # in two that overlapped
    refusals: Counter[str] = field(default_factory=Counter)  # by the server's reason
    judged: Counter[str] = field(default_factory=Counter)  # requests, by rule

    def add(
        self, traffic: TrafficRound, played: Played, after: Gauges | None, ruling: Ruling
    ) -> None:
        self.requests += len(played.flights)
        self.judged += ruling.judged
        if played.before and after:
            self.preemptions = (self.preemptions or 0) + after.preemptions
            self.preemptions -= played.before.preemptions
            self.cache_hits = (self.cache_hits or 0) + after.cache_hits - played.before.cache_hits
        answered = []
        for flight in played.flights:
            request, reply = flight.request, flight.reply
            at_once = sum(other.began <= flight.began < other.ended for other in played.flights)
            self.most_at_once = max(self.most_at_once, at_once)
            if flight.hung_up:
                self.hang_ups += 1
            elif reply.is_refusal:
                self.refusals[reply.error[:160]] += 1
            elif not unanswered(request.route, request.body, reply):
                answered.append(flight)
                self.pairs |= pairs_of(traffic.options[request.id])
                exchange = read_exchange(request.route, request.body, reply)
                lengths = [len(prompt + own) for _, prompt, own in exchange.with_ids()]
                if not lengths and len(exchange.outputs) == 1:
                    lengths = [(exchange.usage or {}).get("total_tokens", 0)]
                self.longest_tokens = max([self.longest_tokens, *lengths])
        for first, second in combinations(answered, 2):
            if first.overlaps(second):
                met = product(*(traffic.options[each.request.id] for each in (first, second)))
                self.neighbour_pairs |= {(min(pair), max(pair)) for pair in met if len({*pair}) > 1}
