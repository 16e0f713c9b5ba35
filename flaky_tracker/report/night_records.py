"""Read a night's attempts from the index."""

import numpy as np
from msgspec.structs import replace

from flaky_tracker.index.packing import PASSED, SKIPPED
from flaky_tracker.records import Attempt
from flaky_tracker.report.nights import Nights
from flaky_tracker.store import Store

# Of an earlier night that has more attempts than this, the passes are only counted.
_MOST_BRIEF_RECORDS = 100


def night_records(
    store: Store, nights: Nights, most: int, *, is_brief: bool = False
) -> list[Attempt]:
    """Those that did not pass come first. `is_brief` is for the page of an earlier night."""
    if nights.tonight is None:
        return []
    columns, attempts = nights.columns, nights.tonight.attempts
    if is_brief and len(attempts) > _MOST_BRIEF_RECORDS:
        attempts = attempts[~np.isin(columns.outcome[attempts], (PASSED, SKIPPED))]
    outcome = columns.outcome[attempts]
    order = np.lexsort((nights.slot[attempts], outcome, outcome == PASSED))
    records = store.records(columns.key[attempts[order[:most]]].tolist())
    # The site's room for logs is not for the passes of earlier nights.
    return [replace(a, logs={}) if is_brief and a.outcome == "passed" else a for a in records]
