"""Score `diagnose` on a folder of labelled logs, such as excerpts of public bug reports.

Each file has a header, a blank line, and the log. The header has KIND; LINE, the numbers of the
lines that state the cause, any of which is right; and PRODUCT, `no` if the surroundings are at
fault. Label a log before running it, and do not score one that a rule was written for.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.records import INFRA_KINDS
from nightowl_base.intervals import describe_rate

FEWEST_RIGHT_LINES, MOST_UNSEEN = 0.85, 0.05


class Score(NamedTuple):
    is_failure: bool
    right_line: bool
    right_kind: bool
    unseen: bool
    blames_surroundings: bool  # for a fault of the product


def score(path: Path) -> Score:
    header, _, log = path.read_text().partition("\n\n")
    label = {key: value.strip() for key, _, value in (x.partition(":") for x in header.split("\n"))}
    found = diagnose_text(log)
    kind, line = (found.kind, found.line) if found else ("none", None)
    is_failure = label["KIND"] != "none"
    is_products = is_failure and label.get("PRODUCT") != "no" and label["KIND"] not in INFRA_KINDS
    scored = Score(
        is_failure=is_failure,
        right_line=str(line) in label.get("LINE", "").split(),
        right_kind=kind == label["KIND"],
        unseen=is_failure and found is None,
        blames_surroundings=is_products and kind in INFRA_KINDS,
    )
    if not scored.right_kind or (is_failure and not scored.right_line):
        print(f"{path.name}: {label['KIND']} at {label.get('LINE')}, but got {kind} at {line}")
    return scored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    if (folder := parser.parse_args().folder) is None:
        print("Skipped: name a folder of labelled logs. Those of others are not kept here.")
        return
    scores = [score(path) for path in sorted(folder.glob("*.txt"))]
    failures = [each for each in scores if each.is_failure]
    if not failures:
        sys.exit(f"{folder} has no .txt file that is labelled as a failure")
    total = len(failures)
    right, unseen = sum(x.right_line for x in failures), sum(x.unseen for x in failures)
    blamed = sum(x.blames_surroundings for x in failures)
    for what, count, out_of in (
        (f"cause line right (at least {FEWEST_RIGHT_LINES:.0%})", right, total),
        ("kind right", sum(x.right_kind for x in scores), len(scores)),
        (f"none for a failure (at most {MOST_UNSEEN:.0%})", unseen, total),
        ("a fault of the product called infra (never)", blamed, total),
    ):
        print(f"{what}: {count} of {out_of} ({describe_rate(count, out_of)})")
    met = right >= FEWEST_RIGHT_LINES * total and unseen <= MOST_UNSEEN * total and not blamed
    sys.exit(0 if met else "a target was missed")


if __name__ == "__main__":
    main()
