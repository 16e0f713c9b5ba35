"""Read a history's older failures under the signatures that their faults have today."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flaky_tracker.index.columns import Columns
from flaky_tracker.succession import with_heirs


def hand_over(columns: Columns, checks: Sequence[str]) -> Columns:
    """Give failures to their heirs. `checks` holds the current name of each series' check.

    A symptom may have been another fault in another check, so its heir is sought check by check.
    """
    formerly = defaultdict(list)
    for signature, former in columns.words.succession:
        formerly[signature].append(former)
    if not formerly:
        return columns
    faults = columns.words.fault
    related = {name for pair in columns.words.succession for name in pair}
    involved = {code: x for code, x in enumerate(faults) if x and x.signature in related}
    rows = np.flatnonzero(np.isin(columns.fault, list(involved)))
    rows = rows[np.argsort(columns.started_at[rows], kind="stable")]
    by_check = defaultdict(list)
    for row, series in zip(rows.tolist(), columns.series[rows].tolist(), strict=True):
        by_check[checks[series]].append(row)

    codes = columns.fault.copy()
    heir_codes = {fault.signature: code for code, fault in involved.items()}
    for group in (rows.tolist(), *by_check.values()):
        seen = [involved[code] for code in codes[group].tolist()]
        heirs = with_heirs([fault.signature for fault in seen], formerly)
        in_one_check = len({checks[series] for series in set(columns.series[group].tolist())}) == 1
        for row, fault, heir in zip(group, seen, heirs, strict=True):
            if heir != fault.signature and (in_one_check or not fault.symptom):
                codes[row] = heir_codes[heir]
    return replace(columns, fault=codes)
