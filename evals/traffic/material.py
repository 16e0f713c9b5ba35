"""What prompts are made of, and what is known of the server that they are made for."""

import random
from dataclasses import dataclass, field

from evals.logprobs.texts import TEXTS
from evals.traffic.dialect import CHUNK_TOKENS

# Any model goes on with these as they do, so a stop or a ban that is taken from them will bite.
REFRAINS = (
    "Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday, Monday, Tuesday, Wednesday,",
    "one, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve,",
    "January, February, March, April, May, June, July, August, September, October, November,",
    "a b c d e f g h i j k l m n o p q r s t u v w x y z",
    "red fox red fox red fox red fox red fox red fox",
    "walrus gazelle walrus gazelle walrus gazelle walrus gazelle walrus gazelle walrus",  # rare
    "né 猫 né 猫 né 猫 né 猫 né 猫 né 猫 né 猫 né 猫",
    "🦉 ok 🦉 ok 🦉 ok 🦉 ok 🦉 ok 🦉 ok 🦉 ok 🦉 ok",
)
# These leave the next word open, so that a penalty changes the winner and sampling has a choice.
PROSE = (
    "The old man went to the market, and the man at the gate told the old man that the",
    "It was a cold day, and it was a long way to the top of the hill, and it was",
    "She said that she had seen the letter, and that the letter was in the box in the",
    "Zeppelin, obsidian, marmalade; Zeppelin and obsidian, or marmalade and Zeppelin, obsidian",
    "In the city there is a river, and in the river there is an island with a",
)
SPLIT_CHARACTER = " 🦉"  # most tokenizers need several tokens for it
_CHARACTERS_PER_TOKEN = 3.2  # on the low side, for a server that does not tokenize for us
_LIKELY_WORDS = 6


def words_of(text: str) -> list[str]:
    return [f" {word}" for word in text.split()]


@dataclass(frozen=True)
class Profile:
    """What a survey found out about a server."""

    is_vllm: bool = False
    context_tokens: int | None = None
    block_tokens: int = 16
    blocks: int | None = None  # in its cache
    chunk_tokens: int = CHUNK_TOKENS
    chat_tokens: int = 40  # that the chat template adds
    end_token: int | None = None
    step_seconds: float = 0.05
    tokens: dict[str, list[int]] = field(default_factory=dict)  # of each word and text here
    left_out: dict[str, str] = field(default_factory=dict)  # options, with the server's reasons


@dataclass(frozen=True)
class Prompt:
    """`ids` is empty for a server that does not tokenize, and `text` for a cut document."""

    text: str
    ids: list[int]
    likely_text: str = " the end of the"  # how it probably goes on
    likely_ids: list[int] = field(default_factory=list)

    @property
    def length(self) -> int:
        return len(self.ids) or round(len(self.text.encode()) / _CHARACTERS_PER_TOKEN) + 1


def all_pieces() -> list[str]:
    """Every piece of text whose tokens a profile holds."""
    words = {word for text in (*REFRAINS, *PROSE) for word in words_of(text)}
    return [*sorted(words | {SPLIT_CHARACTER}), *TEXTS]


def short_prompt(
    rng: random.Random, profile: Profile, *, open_ended: bool, is_cut: bool = False
) -> Prompt:
    """`is_cut` says that it will be cut between any two tokens, which must split no character."""
    refrains = [text for text in REFRAINS if text.isascii() or not is_cut]
    words = words_of(rng.choice(PROSE if open_ended else refrains))
    cut = rng.randint(5, 11) if open_ended else rng.randint(4, 5)
    likely = words[cut : cut + _LIKELY_WORDS] + words[:2]
    ids = [_ids(profile, part) for part in (words[:cut], likely)]
    return Prompt("".join(words[:cut]), ids[0], "".join(likely), ids[1])


def rarest_repeated(profile: Profile) -> Prompt:
    """The highest id that is known, over and over: an index that is too narrow loses it."""
    highest = max((max(ids, default=0) for ids in profile.tokens.values()), default=None)
    return Prompt(" walrus" * 6, [] if highest is None else [highest] * 6)


def document(rng: random.Random, profile: Profile, length: int) -> Prompt:
    """Sound text of that many tokens, which begins in the middle of one so that it is new."""
    texts = rng.sample(TEXTS, len(TEXTS))
    if not profile.tokens:
        size, whole = int(length * _CHARACTERS_PER_TOKEN), "\n".join(texts)
        return Prompt((whole * (size // len(whole) + 2))[rng.randrange(40) :][:size], [])
    ids = _ids(profile, texts)
    ids = (ids * (length // len(ids) + 2))[rng.randrange(40) :]
    return Prompt("", ids[:length], likely_ids=ids[length : length + _LIKELY_WORDS])


def beginning(prompt: Prompt, length: int) -> Prompt:
    if not prompt.ids:
        return Prompt(prompt.text[: int(length * _CHARACTERS_PER_TOKEN)], [])
    rest = [*prompt.ids[length:], *prompt.likely_ids]
    return Prompt("", prompt.ids[:length], likely_ids=rest[:_LIKELY_WORDS])


def ending(prompt: Prompt, start: int) -> Prompt:
    text = prompt.text[int(start * _CHARACTERS_PER_TOKEN) :]
    return Prompt(text, prompt.ids[start:], likely_ids=prompt.likely_ids)


def altered(prompt: Prompt, place: int) -> Prompt:
    """The same but for one token."""
    if not prompt.ids:
        cut = int(place * _CHARACTERS_PER_TOKEN)
        return Prompt(f"{prompt.text[:cut]}#{prompt.text[cut + 1 :]}", [])
    other = next(token for token in reversed(prompt.ids) if token != prompt.ids[place])
    ids = [*prompt.ids[:place], other, *prompt.ids[place + 1 :]]
    return Prompt("", ids, likely_ids=prompt.likely_ids)


def _ids(profile: Profile, pieces: list[str]) -> list[int]:
    return [token for piece in pieces for token in profile.tokens.get(piece, ())]
