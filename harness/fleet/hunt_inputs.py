"""What someone types to start a hunt. It travels in environment variables, and in nothing else."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from harness.checks.base import MAX_REPEAT
from harness.fleet.build_plan import HuntKind
from harness.matrix import Matrix
from nightowl_base.errors import InputError, suggestion

KINDS: tuple[HuntKind, ...] = get_args(HuntKind)
DESCRIPTIONS = {
    "kind": "The hunt",
    "check": "The check; a compare without one runs each lane's own",
    "lanes": "Lanes, separated by commas; without any, all of the check's",
    "commit": "The commit to repro, the bad one, or the one after; without one, the newest",
    "before": "The good commit of a bisect, or the one before in a compare",
    "runs": "The attempts of a repro, or the budget of a bisect or compare",
}


@dataclass(frozen=True)
class HuntInputs:
    kind: HuntKind
    check: str | None
    lanes: list[str]
    commit: str | None
    before: str | None
    runs: int | None


def variable(name: str) -> str:
    return f"NIGHTOWL_HUNT_{name.upper()}"


def read_inputs(matrix: Matrix, environment: Mapping[str, str]) -> HuntInputs:
    typed = {name: environment.get(variable(name), "").strip() for name in DESCRIPTIONS}

    def wrong(name: str, cause: str) -> InputError:
        return InputError(f'{variable(name)} is "{typed[name][:80]}"{cause}')

    kind = next((kind for kind in KINDS if kind == typed["kind"].casefold()), None)
    if kind is None:
        raise wrong("kind", suggestion(typed["kind"][:80], KINDS))
    check, runs = typed["check"], typed["runs"]
    if (check or kind != "compare") and check not in matrix.checks:
        raise wrong("check", suggestion(check[:200], matrix.checks))
    if bool(typed["before"]) == (kind == "repro"):
        need = "takes one commit, in " + variable("commit") if kind == "repro" else "needs one"
        raise wrong("before", f", but a {kind} {need}")
    if runs and not (re.fullmatch(r"[0-9]{1,9}", runs) and 1 <= int(runs) <= MAX_REPEAT):
        raise wrong("runs", f"; give a whole number from 1 to {MAX_REPEAT}")

    checks = [matrix.checks[check]] if check else matrix.checks.values()
    possible = [lane for lane in matrix.lanes if any(lane in each.lanes for each in checks)]
    named = [typed["lanes"]] if typed["lanes"] in possible else typed["lanes"].split(",")
    lanes = list(dict.fromkeys(filter(None, map(str.strip, named))))
    for lane in lanes:
        if lane not in possible:
            raise wrong("lanes", f", where the hunt cannot run{suggestion(lane[:200], possible)}")
    return HuntInputs(
        kind=kind,
        check=check or None,
        lanes=lanes or possible,
        commit=typed["commit"] or None,
        before=typed["before"] or None,
        runs=int(runs) if runs else None,
    )
