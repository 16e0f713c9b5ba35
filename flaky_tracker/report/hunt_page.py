"""What a hunt's page shows."""

from dataclasses import dataclass

from msgspec.structs import replace

from flaky_tracker.drafts import Draft, hunt_draft
from flaky_tracker.home import Home
from flaky_tracker.hunts import Commit, Hunt
from flaky_tracker.report.summary import SIMULATED

# In a longer range, commits that were neither run nor likely are summed up in one row.
MOST_UNFOLDED_COMMITS = 30
LIKELY = 0.005
_FIX_WORDS = {"culprit": "fix found", "range": "fix in range"}


@dataclass(frozen=True)
class HuntPage:
    hunt: Hunt
    word: str
    commits: list[list[Commit]]  # oldest first; a list of several is one folded row
    draft: Draft


def hunt_word(hunt: Hunt, home: Home) -> str:
    if hunt.status == "running":
        bundle = home.bundle(hunt.id)
        alive = bundle.plan_path.is_file() and bundle.is_running()
        return "running" if alive else "interrupted"
    if hunt.seeks_fix and hunt.verdict in _FIX_WORDS:
        return _FIX_WORDS[hunt.verdict]
    return (hunt.verdict or hunt.status).replace("_", " ")


def hunt_page(hunt: Hunt, word: str, *, simulated: bool) -> HuntPage:
    rows: list[list[Commit]] = []
    folding = False
    for commit in hunt.commits:
        told = commit.runs or commit.earlier_runs or commit.unjudgeable
        dull = not told and commit.probability is not None and commit.probability < LIKELY
        if dull and folding:
            rows[-1].append(commit)
        else:
            rows.append([commit])
        folding = dull and len(hunt.commits) > MOST_UNFOLDED_COMMITS
    drafted = replace(hunt, notes=[*hunt.notes, SIMULATED]) if simulated else hunt
    return HuntPage(hunt, word, rows, hunt_draft(drafted))
