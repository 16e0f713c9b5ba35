"""Take in bundles and homes from other hosts, with their ids, plans and logs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from flaky_tracker.bundle import Bundle
from flaky_tracker.importers.bundle_secrets import BundleMasker
from flaky_tracker.importers.intake import Intake
from flaky_tracker.records import Attempt
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_bytes, write_atomically

# What a home holds, beside its bundles, that cannot be rebuilt.
HISTORY_FOLDERS = ("hunts", "renames")
MAX_HISTORY_FILE_BYTES = 256 * MIB
_FOLDER_NAME = re.compile(r"\w[\w.+=@-]{0,199}")


def import_bundle(source: Bundle, intake: Intake) -> None:
    """Copy it, or what this copy has gained on the one that the home already holds."""
    for path in (source.plan_path, source.attempts_path):
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise InputError("is not a plain file; a bundle's links are never followed", path)
    masker = BundleMasker()
    plan = masker.plan(source.plan())
    if not _FOLDER_NAME.fullmatch(plan.id):
        raise InputError(f'the id "{plan.id[:80]}" is not a folder name', source.plan_path)
    if plan.created_at.tzinfo is None:
        raise InputError("created_at has no time zone", source.plan_path)
    target = intake.home.bundle(plan.id)
    exists = target.folder.exists()
    if exists and masker.plan(target.plan()) != plan:
        raise InputError(f'differs from the plan of "{plan.id}" in this home', source.plan_path)
    held = {attempt.id for attempt, _ in target.read_from(0)}

    with intake.draft_folder() as folder:
        draft = Bundle(folder / plan.id)
        draft.folder.mkdir()
        gained, total = _merge_attempts(source, target, held, draft, masker)
        added = {id_: gained[id_] for id_ in intake.unknown(gained)}
        unreported = sum(due.id not in held and due.id not in gained for due in plan.due)
        if not gained and (exists or not unreported):
            intake.count(None, {}, total)
            return
        copied = _copy_files(source, target, draft, intake, masker)
        if exists:
            _extend(target, draft, copied)
        else:
            intake.publish(draft)
        intake.count(plan.id, added, total - len(added))
    if unreported:
        count = f"{unreported} of its {len(plan.due)} planned attempts"
        intake.tally.warnings.append(f"{source.folder}: {count} are missing")


def import_history_folder(source: Path, intake: Intake) -> None:
    """Copy what the home lacks. A file replaces the home's only if it continues it."""
    mask = BundleMasker().content
    for path in _plain_files(source, intake):
        target = intake.home.folder / source.name / path.relative_to(source)
        theirs = mask(read_bytes(path, MAX_HISTORY_FILE_BYTES))
        ours = mask(read_bytes(target, MAX_HISTORY_FILE_BYTES)) if target.exists() else None
        if ours is not None and ours.startswith(theirs):
            continue
        if ours is not None and not theirs.startswith(ours):
            intake.tally.warnings.append(f"{path}: differs from {target}, which was kept")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, theirs)
        intake.tally.history_files += 1


def _merge_attempts(
    source: Bundle, target: Bundle, held: set[str], draft: Bundle, masker: BundleMasker
) -> tuple[dict[str, str], int]:
    """Draft the source's further lines, masked. Gives their outcomes, and its length."""
    gained: dict[str, str] = {}
    line_number = 0
    with draft.attempts_path.open("wb") as stream:
        for line_number, (attempt, line) in enumerate(source.read_from(0), 1):
            if cause := _fault_in(attempt):
                raise InputError(cause, source.attempts_path, line_number)
            masked = masker.line(attempt, line)  # its log may yet be copied, even if it is held
            if attempt.id in held or attempt.id in gained:
                continue
            if not gained:
                stream.writelines(earlier for _, earlier in target.read_from(0))
            gained[attempt.id] = attempt.outcome
            stream.write(masked)
        stream.flush()
        os.fsync(stream.fileno())
    return gained, line_number


def _fault_in(attempt: Attempt) -> str | None:
    if attempt.started_at.tzinfo is None:
        return "started_at has no time zone"
    for log in attempt.logs.values():
        if log.startswith("/") or "\0" in log or ".." in PurePosixPath(log).parts:
            return f'the log "{log[:200]}" is outside the bundle'
    return None


def _copy_files(
    source: Bundle, target: Bundle, draft: Bundle, intake: Intake, masker: BundleMasker
) -> list[Path]:
    """Draft every file that the target lacks, or has less of. Gives their relative paths."""
    copied = []
    for path in _plain_files(source.folder, intake):
        relative = path.relative_to(source.folder)
        ours = target.folder / relative
        if path == source.attempts_path or (
            ours.exists() and (path == source.plan_path or _size(ours) >= _size(path))
        ):
            continue
        (draft.folder / relative).parent.mkdir(parents=True, exist_ok=True)
        if path == source.plan_path:
            masker.copy_plan(source, draft)
        else:
            masker.copy(path, draft.folder / relative)
        copied.append(relative)
    return copied


def _extend(target: Bundle, draft: Bundle, copied: list[Path]) -> None:
    """Logs go first, and the attempts in one step, so that a kill leaves the earlier copy."""
    if target.is_running():
        raise InputError("is still being written; import the copy when it ends", target.folder)
    for relative in copied:
        (target.folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (draft.folder / relative).replace(target.folder / relative)
    draft.attempts_path.replace(target.attempts_path)


def _plain_files(folder: Path, intake: Intake) -> Iterator[Path]:
    """No link is followed or copied, and no pipe or device is opened."""
    folders = [folder]
    while folders:
        for path in sorted(folders.pop().iterdir()):
            if path.name.startswith("."):
                continue
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                intake.tally.warnings.append(f"{path}: is not a plain file, and was left out")
            elif path.is_dir():
                folders.append(path)
            else:
                yield path


def _size(path: Path) -> int:
    return path.stat().st_size
