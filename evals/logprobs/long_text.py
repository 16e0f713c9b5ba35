"""Score the fixed texts again, one after another until they fill the context.

What stands before a text can make it likelier, and hardly any less likely. So its score alone is
the witness for its score at a far position.
"""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from evals.client import Client
from evals.logprobs.measure import NotSupportedError, ScoredText, score_tokens
from evals.logprobs.tokens import tokenize

WINDOW = 64
# In nats a token. A model that finds plain text unlikely anyway is allowed half of its own level.
_LEAST_ALLOWANCE = 1.0


@dataclass(frozen=True)
class Stretch:
    """`WINDOW` tokens of the long text, with their mean negative log-likelihood."""

    end: int  # its position
    nll: float
    nll_alone: float

    @property
    def allowed(self) -> float:
        return self.nll_alone + max(_LEAST_ALLOWANCE, self.nll_alone / 2)


@dataclass(frozen=True)
class LongText:
    tokens: int
    context: int
    worst: Stretch


def score_long_text(
    client: Client, texts: Sequence[str], alone: Sequence[ScoredText], most_tokens: int
) -> LongText:
    """`alone` holds the scores of `texts`, each as a prompt of its own."""
    opening = tokenize(client, "\n", begins_prompt=True)
    if not opening.max_model_len or not opening.tokens:
        raise NotSupportedError("the server does not say how long its context is")
    length = min(most_tokens, opening.max_model_len - 1)  # one token is generated
    gap = tokenize(client, "\n\n").tokens
    ids = list(opening.tokens)
    known: dict[int, float] = {}  # the score alone of the token at each position
    pieces = zip((tokenize(client, text).tokens for text in texts), alone, strict=True)
    for piece, scored in itertools.cycle(pieces):
        if len(ids) >= length:
            break
        ids += piece
        # From the end, since a text's first token has a score alone only after a BOS.
        known |= dict(zip(range(len(ids) - 1, 0, -1), scored.logprobs[:0:-1], strict=False))
        ids += gap
    values = score_tokens(client, ids[:length])
    pairs = [(at, values[at - 1], known[at]) for at in sorted(known) if at < length]
    return LongText(length, opening.max_model_len, worst_stretch(pairs))


def worst_stretch(pairs: Sequence[tuple[int, float, float]]) -> Stretch:
    """`pairs` holds each position, with its log-probability in the long text and alone."""
    windows = (pairs[at : at + WINDOW] for at in range(max(1, len(pairs) - WINDOW + 1)))
    stretches = (
        Stretch(positions[-1], -statistics.fmean(inside), -statistics.fmean(alone))
        for positions, inside, alone in (zip(*window, strict=True) for window in windows)
    )
    return max(stretches, key=lambda stretch: stretch.nll - stretch.allowed)
