"""A culprit and its script in words: for a terminal, a summary or an issue draft."""

from collections.abc import Iterator

from flaky_tracker.culprits import Culprit
from flaky_tracker.drafts import Draft
from flaky_tracker.home import Home
from flaky_tracker.markup import markdown_block, markdown_text, one_line, visible
from nightowl_base.wording import short_path

# GitHub refuses a body past 65,536 characters, and the rest of a draft needs up to half of that.
_LONGEST_SCRIPT = 30_000
_LONGEST_COMMAND = 2000


def culprit_lines(culprit: Culprit, home: Home) -> Iterator[str]:
    yield one_line(culprit.sentence, _LONGEST_COMMAND)
    if culprit.crosscheck:
        yield culprit.crosscheck
    if culprit.script:
        yield culprit.script_sentence
        path = str(short_path(home.folder / culprit.script))
        yield from (f"  {visible(line)}" for line in culprit.commands(path))


def culprit_blocks(culprit: Culprit, script_name: str | None) -> Iterator[str]:
    """Say what was found. `script_name` is where the reader has the script, if there is one."""
    yield f"**{markdown_text(culprit.sentence)}**"
    if culprit.crosscheck:
        yield markdown_text(culprit.crosscheck)
    if script_name:
        yield culprit.script_sentence
        lines = (line[:_LONGEST_COMMAND] for line in culprit.commands(script_name))
        yield markdown_block("\n".join(lines), "sh")


def led_by(draft: Draft, culprit: Culprit, script: str | None) -> Draft:
    """Put the culprit and the whole script before the rest of the draft."""
    parts = list(culprit_blocks(culprit, script and "reproduce.py"))
    if script and len(script) <= _LONGEST_SCRIPT:
        folded = markdown_block(script.rstrip(), "python")
        parts.append(f"<details><summary>reproduce.py</summary>\n\n{folded}\n\n</details>")
    elif script:
        parts.append(
            markdown_text(f"Attach {culprit.script}, from Nightowl's home, as reproduce.py.")
        )
    return Draft(draft.title, "\n\n".join([*parts, draft.body]))
