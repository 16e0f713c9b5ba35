"""Import whatever a path holds: a file in any format, a bundle, a home, or a folder of them."""

import errno
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from flaky_tracker.bundle import Bundle
from flaky_tracker.importers import recording, tables
from flaky_tracker.importers.bundles import HISTORY_FOLDERS, import_bundle, import_history_folder
from flaky_tracker.importers.console import read_console_log
from flaky_tracker.importers.executions import Labels, ReportedExecution
from flaky_tracker.importers.intake import Intake
from flaky_tracker.importers.junit import read_junit
from flaky_tracker.importers.layout import Layout
from flaky_tracker.importers.measurements import is_measurements, read_measurements
from flaky_tracker.importers.source import MAX_FILE_BYTES, NotResultsError, Source
from flaky_tracker.importers.times import DateOrder
from nightowl_base.errors import InputError
from nightowl_base.secrets import Masker
from nightowl_base.textfile import MIB

Format = Literal["junit", "recording", "jsonl", "csv", "console", "measurements"]

MAX_FOLDER_DEPTH = 40
_BY_SUFFIX: dict[str, Format] = {
    ".xml": "junit",
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_JSON_ROW = re.compile(r'(?:\[\s*)?\{[^{}]*"outcome"\s*:', re.IGNORECASE)
_LOG_SUFFIXES = (".log", ".txt", ".out", "")


def detect_format(source: Source) -> Format:
    """By content. The file's suffix only picks the reader that can best say what is wrong."""
    head = source.head.lstrip()
    if head.startswith(recording.MARK):
        return "recording"
    if head.lower().startswith(("<?xml", "<testsuite", "<!--", "<!doctype testsuite")):
        return "junit"
    if not source.layout.columns and is_measurements(source):
        return "measurements"
    if _JSON_ROW.match(head) or (source.layout.columns and head.startswith("{")):
        return "jsonl"
    if source.suffix not in (".xml", ".jsonl") and tables.find_header(source):
        return "csv"
    return _BY_SUFFIX.get(source.suffix, "console")


class PathImporter:
    """A bad file is noted in the intake's tally, and the others are still imported."""

    def __init__(
        self,
        intake: Intake,
        labels: Labels,
        date_order: DateOrder | None = None,
        layout: Layout | None = None,
    ) -> None:
        self._intake = intake
        self._tally = intake.tally
        self._labels = labels
        self._date_order = date_order
        self._layout = layout or Layout()
        self._masker = Masker(os.environ)
        self._formats: set[Format] = set()
        self._found = 0

    def import_paths(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with self._noting_errors(path):
                self._import_given(path)
        if len(self._formats & {"junit", "recording", "console"}) > 1:
            self._tally.warnings.append(
                "these files report tests in more than one format; "
                "a run that is in two of them counts twice"
            )

    def _import_given(self, path: Path) -> None:
        if str(path) == "-":
            self._import_stream(sys.stdin.buffer, "standard input")
        elif path.name in ("attempts.jsonl", "plan.json") and _is_bundle(path.parent):
            import_bundle(Bundle(path.parent), self._intake)
        elif path.is_dir():
            before = self._found
            self._import_folder(path, depth=0)
            if self._found == before:
                raise InputError("holds no results and no bundle", path)
        elif path.is_file():
            self._import_file(Source(path, str(path)))
        else:
            with path.open("rb") as stream:
                self._import_stream(stream, str(path))

    def _import_stream(self, stream: BinaryIO, name: str) -> None:
        """Readers pass over their file more than once, which a pipe does not allow."""
        with tempfile.NamedTemporaryFile() as copy:
            while copy.tell() <= MAX_FILE_BYTES and (block := stream.read(MIB)):
                copy.write(block)
            copy.flush()
            self._import_file(Source(Path(copy.name), name))

    def _import_folder(self, folder: Path, depth: int) -> None:
        if depth > MAX_FOLDER_DEPTH:
            raise InputError(f"is nested deeper than the limit of {MAX_FOLDER_DEPTH}", folder)
        if _is_bundle(folder):
            self._found += 1
            import_bundle(Bundle(folder), self._intake)
            return
        is_home = _is_home(folder)
        for path in sorted(folder.iterdir()):
            with self._noting_errors(path):
                hidden = path.name.startswith(".") and not _is_home(path)
                if hidden or (is_home and path.name == "report"):
                    continue
                if path.is_symlink() and not path.is_file():
                    self._tally.warnings.append(f"{path}: is a link, and was not followed")
                elif is_home and path.name in HISTORY_FOLDERS and path.is_dir():
                    self._found += 1
                    import_history_folder(path, self._intake)
                elif path.is_dir():
                    self._import_folder(path, depth + 1)
                elif path.is_file():
                    self._import_found_file(path)

    def _import_found_file(self, path: Path) -> None:
        """Artifacts hold much else, so only a file that claims to be results can be an error."""
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix not in (*_BY_SUFFIX, *_LOG_SUFFIXES, ".json"):
            return
        self._found += 1
        try:
            source = Source(path, str(path))
            if suffix == ".json" and not is_measurements(source):
                raise NotResultsError("holds no measurements", path)
            self._import_file(source)
        except NotResultsError:
            self._found -= 1

    def _import_file(self, source: Source) -> None:
        if not source.head.strip():
            error = InputError if source.suffix in _BY_SUFFIX else NotResultsError
            raise error("is empty", source.name)
        source.layout = self._layout
        found = detect_format(source)
        source.survey(strict=found not in ("console", "recording"))
        self._intake.save(self._read(source, found), self._labels, self._masker)
        self._formats.add(found)
        self._tally.warnings += source.warnings

    def _read(self, source: Source, found: Format) -> Iterator[ReportedExecution]:
        match found:
            case "junit":
                return read_junit(source)
            case "recording":
                return recording.parse_recording(source).executions(self._labels)
            case "jsonl":
                return tables.read_json_lines(source, self._labels, self._date_order)
            case "csv":
                return tables.read_csv(source, self._labels, self._date_order)
            case "measurements":
                return read_measurements(source)
            case "console":
                return read_console_log(source)

    @contextmanager
    def _noting_errors(self, path: Path) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._tally.errors.append(
                InputError(self._masker.text(error.cause), error.path, error.line)
            )
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            cause = "no such file" if error.errno == errno.ENOENT else error.strerror or str(error)
            self._tally.errors.append(InputError(cause, error.filename or path))


def _is_bundle(folder: Path) -> bool:
    return (folder / "plan.json").exists()


def _is_home(folder: Path) -> bool:
    return (folder / "bundles").is_dir()
