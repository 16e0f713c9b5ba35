"""Tell a test's assertion about what a model produced from any other assertion."""

import re

from flaky_tracker.diagnosis.findings import LogFinding
from flaky_tracker.diagnosis.lines import parse_line, plain_text
from flaky_tracker.diagnosis.stacks import Frame

_ASSERTION = re.compile(r"(?:^\s*| - )(?:AssertionError\b|assert |Failed: )")
_OF_A_TEST = re.compile(r"test|bench|evals?\b")
_OF_AN_ENGINE = re.compile(r"-packages[/\\]|(?:^|[/\\])(?:vllm|srt|tensorrt_llm)[/\\]")
_OUTPUTS_DIFFER = re.compile(
    r"(?:outputs?|texts?|results?|log ?probs) (?:\w+ ){0,3}(?:differ|not the same|mismatch|match)"
)
# Nothing but a model's output is spoken of in these words.
_PLAINLY_OUTPUT = re.compile(
    r"\b(?:log ?probs?|similarit\w+|cosine|rouge|wer|perplexity|accuracy|(?:all|is) ?close|kl"
    r"|generated|matched tokens|(?:request|completion) output|accept(?:ance)? (?:rate|length)"
    r"|test\d+:|tensor-likes|mismatched elements|(?:ends|starts)with of str"
    rf"|{_OUTPUTS_DIFFER.pattern})"
)
# An engine's own code also uses these, so they count only in a test.
_OUTPUT_IN_A_TEST = re.compile(
    r"\b(?:texts?|outputs?|logits|token ids|match(?:es)?|embed\w*|answers?|completions?|scores?"
    r"|diff|tol(?:erance)?|content|transcri\w+|correctness|hf|ref|baseline|gsm8k|mmlu)\b"
)
_OTHER_MATTERS = re.compile(
    r"\b(?:status code|return ?code|isinstance|is (?:not )?none|throughput|latency|speed|memory"
    r"|shape|dtype|ttft|tpot|ms|seconds|called|call count|regex|did not raise)\b"
    r"|assert(?: equal\()? ?len\("
)


def is_wrong_output(finding: LogFinding, frame: Frame | None) -> bool:
    line = finding.line
    if not (assertion := _ASSERTION.search(line.text)):
        return False
    if frame and _OF_AN_ENGINE.search(frame.file) and not _OF_A_TEST.search(frame.file):
        return False
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "''", line.text[assertion.start() :][:300])
    claim = _words(f"{frame.source if frame else ''} {unquoted}")
    if _OTHER_MATTERS.search(claim):
        return False
    below = (parse_line(raw).text for raw in finding.sighting.after(3))
    values = _words(" ".join(text[:200] for text in below if re.match(r"\s*(?:\+ |Matched)", text)))
    if _PLAINLY_OUTPUT.search(f"{claim} {values}"):
        return True
    named = _words(frame.function if frame else summed_up_test(finding))
    is_in_a_test = frame is not None or line.reported
    return is_in_a_test and bool(_OUTPUT_IN_A_TEST.search(f"{claim} {named}"))


def speaks_of_wrong_output(message: str) -> bool:
    """For a complaint that is no assertion, such as the first line of a comparison's report."""
    return _OUTPUTS_DIFFER.search(_words(message)) is not None


def summed_up_test(finding: LogFinding) -> str:
    """The test's function, for a line of pytest's closing list."""
    test = re.search(r"\.py::(?:\w+::)*(\w+)", plain_text(finding.sighting.raw))
    return test[1] if test and finding.line.summary else ""


def _words(code: str) -> str:
    """`hf_outputs` and `RequestOutput` as plain words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", code).lower()
