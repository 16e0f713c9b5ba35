"""What was posted on GitHub, or would be."""

from collections.abc import Iterator

from flaky_tracker.github.upkeep import Upkeep

_DONE = {"create": "Created", "update": "Updated", "reopen": "Reopened"}
_UNDONE = {"draft": "Draft", "keep": "Left as it is", "defer": "Not filed"}


def upkeep_lines(step: Upkeep, *, dry_run: bool) -> Iterator[str]:
    verb = _UNDONE.get(step.action) or (f"Would {step.action}" if dry_run else _DONE[step.action])
    why = f"({step.why})" if step.why else ""
    yield " ".join(filter(None, [f"{verb}:", step.title or "the comment", step.url, why]))
    if step.action == "draft" or (dry_run and step.action in _DONE):
        yield f"\n{step.body}\n"
