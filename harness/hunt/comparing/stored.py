"""One lane's comparison, kept in its bundle, and the merging of several lanes' into one."""

from collections.abc import Iterable, Sequence

import msgspec

from flaky_tracker.bundle import Bundle
from flaky_tracker.home import Home
from harness.hunt.comparing.rows import Row, missing_row
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_bytes

FORMAT_VERSION = 1
# A line for each time that it ended. It only grows, so `import` takes a later copy.
_FILE_NAME = "comparison.jsonl"
_MAX_BYTES = 64 * MIB

Due = tuple[str, str]  # a lane and a check


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    before: str
    after: str
    due: list[Due]  # on every lane
    rows: list[Row]  # of this one


def save_comparison(bundle: Bundle, comparison: Comparison) -> None:
    with (bundle.folder / _FILE_NAME).open("ab") as stream:
        stream.write(msgspec.json.encode(comparison) + b"\n")


def load_comparisons(home: Home, before: str, after: str) -> tuple[list[Comparison], list[str]]:
    """Those of the commits that begin so, oldest first; and a warning for each damaged one."""
    found, warnings = [], []
    for path in sorted(home.bundles_folder.glob(f"[!.]*/{_FILE_NAME}")):
        try:
            last_line = read_bytes(path, _MAX_BYTES).rstrip().rpartition(b"\n")[2]
            comparison = msgspec.json.decode(last_line, type=Comparison)
        except (msgspec.DecodeError, UnicodeDecodeError, InputError) as error:
            warnings.append(f"{path}: is not a comparison, and was left out: {error}")
            continue
        if comparison.format > FORMAT_VERSION:
            warnings.append(f"{path}: needs a newer Nightowl, and was left out")
        elif comparison.before.startswith(before) and comparison.after.startswith(after):
            found.append(comparison)
    return found, warnings


def merge(comparisons: Sequence[Comparison], due: Iterable[Due]) -> list[Row]:
    """The latest rows for each lane and check that was due."""
    latest: dict[Due, list[Row]] = {}
    for comparison in comparisons:
        own: dict[Due, list[Row]] = {}
        for row in comparison.rows:
            own.setdefault((row.lane, row.check), []).append(row)
        latest |= own
    return [
        row
        for lane, check in sorted(dict.fromkeys(due), key=lambda each: each[0])
        for row in latest.get((lane, check)) or [missing_row(lane, check, "it did not run")]
    ]
