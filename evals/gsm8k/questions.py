"""Put the questions to a server, with vLLM's prompt."""

from collections.abc import Callable, Generator, Sequence

import msgspec

from evals.client import Client
from evals.completions import Message, complete
from evals.gates.measurement import Grade
from evals.gsm8k.config import Gsm8kConfig
from evals.gsm8k.dataset import Dataset
from evals.gsm8k.scoring import extract_answer
from evals.parallel import in_order

STOP_STRINGS = ["Question", "Assistant:", "<|separator|>"]


class GradedAnswer(msgspec.Struct, frozen=True):
    """The record of one question."""

    index: int  # the row of the test set, from 0
    question: str
    expected: int | None
    extracted: int | None  # None when the text has no valid number
    correct: bool
    text: str
    tokens: int
    finish_reason: str | None

    def grade(self) -> Grade:
        return Grade(str(self.index), self.correct, self.question, str(self.expected), self.text)


def build_prompt(config: Gsm8kConfig, dataset: Dataset, index: int) -> str | list[Message]:
    def asked(question: str) -> str:
        return f"Question: {question}\nAnswer:{config.gen_prefix}"

    shots = dataset.train[: config.num_fewshot]
    last = asked(dataset.test[index].question)
    if config.fewshot_as_multiturn:
        turns = [
            turn for s in shots for turn in (("user", asked(s.question)), ("assistant", s.answer))
        ]
        return [{"role": role, "content": text} for role, text in (*turns, ("user", last))]
    prompt = "".join(f"{asked(shot.question)} {shot.answer}\n\n" for shot in shots) + last
    return [{"role": "user", "content": prompt}] if config.use_chat_completions else prompt


def ask(
    client: Client,
    config: Gsm8kConfig,
    dataset: Dataset,
    indexes: Sequence[int],
    timeout: float,
    on_completion: Callable[[], None] = lambda: None,
) -> Generator[GradedAnswer, None, None]:
    """Answers in the order of `indexes`. A failed request raises; it is never a wrong answer."""

    def ask_one(index: int) -> GradedAnswer:
        prompt = build_prompt(config, dataset, index)
        completion = complete(
            client,
            prompt,
            timeout,
            max_tokens=config.max_tokens,
            temperature=config.temperature,
            seed=config.seed,
            # As in vLLM 0.32: the chat template ends a turn, and these would cut reasoning short.
            stop=STOP_STRINGS if isinstance(prompt, str) else None,
        )
        on_completion()
        problem = dataset.test[index]
        expected, extracted = extract_answer(problem.answer), extract_answer(completion.text)
        return GradedAnswer(
            index=index,
            question=problem.question,
            expected=expected,
            extracted=extracted,
            correct=extracted == expected,
            text=completion.text,
            tokens=completion.tokens,
            finish_reason=completion.finish_reason,
        )

    return in_order(ask_one, indexes, config.max_concurrency)
