"""Stands in for `buildkite-agent`. A build's state is kept in the folder $STAND_IN_BUILD."""

import fnmatch
import json
import os
import re
import shutil
import sys
from pathlib import Path

# Buildkite's own grammar: `\\` stays, `\$` and `$$` are a dollar, and `$(` is left to the shell.
_INTERPOLATION = re.compile(r"\\\\|\\\$|\$\$|\$\{(\w+)(?:([-?])([^}]*))?\}|\$([A-Za-z]\w*)")


def interpolate(value, environment):
    def expand(found):
        name, operator, operand = found[1] or found[4], found[2], found[3]
        if not name:
            return found[0] if found[0] == "\\\\" else "$"
        if name not in environment and operator == "?":
            raise SystemExit(f"${name}: {operand}")
        return environment.get(name, operand or "")

    if isinstance(value, dict):
        return {key: interpolate(inner, environment) for key, inner in value.items()}
    if isinstance(value, list):
        return [interpolate(inner, environment) for inner in value]
    return _INTERPOLATION.sub(expand, value) if isinstance(value, str) else value


def copy_files(source, names, target):
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)


def files_under(folder, pattern="**/*"):
    return [path.relative_to(folder) for path in folder.glob(pattern) if path.is_file()]


def upload(build, job, folder, pattern):
    copy_files(folder, files_under(folder, pattern), build / "artifacts" / job)


def download(build, query, target, with_retried):
    """In a query, `*` also matches a slash."""
    count = 0
    for job in sorted(build.glob("artifacts/*")):
        if with_retried or not (build / f"retried-{job.name}").exists():
            names = [name for name in files_under(job) if fnmatch.fnmatch(str(name), query)]
            copy_files(job, names, Path(target))
            count += len(names)
    if not count:
        sys.exit("fatal: failed to download artifacts: no artifacts found for downloading")


def known(path):
    return path.read_text() if path.exists() else sys.exit(f"fatal: 404 {path.name} not found")


def main(build):
    match sys.argv[1:]:
        case ["artifact", "upload", pattern]:
            upload(build, os.environ["BUILDKITE_JOB_ID"], Path.cwd(), pattern)
        case ["artifact", "download", query, target, *flags]:
            download(build, query, target, "--include-retried-jobs" in flags)
        case ["pipeline", "upload", *file]:
            text = Path(file[0]).read_text() if file else sys.stdin.read()
            # A cluster takes all of an upload, or none of it.
            for queue in os.environ.get("STAND_IN_UNKNOWN_QUEUES", "").split():
                if f"queue: {queue}\n" in text:
                    sys.exit(f"fatal: Failed to upload and process pipeline: 422 no queue {queue}")
            with (build / "uploaded.jsonl").open("a") as uploads:
                print(json.dumps([text, dict(os.environ)]), file=uploads)
        case ["meta-data", "set", key]:
            (build / f"meta-{key}").write_text(sys.stdin.read())
        case ["meta-data", "get", key]:
            print(known(build / f"meta-{key}"))
        case ["step", "get", "state", "--step", key]:
            print(known(build / f"state-{key}"))
        case ["step", "cancel", "--step", key]:
            (build / f"state-{key}").write_text("canceled")
        case ["annotate", "--context", _, "--style", style]:
            (build / "annotation.md").write_text(f"{style}\n{sys.stdin.read()}")
        case arguments:
            sys.exit(f"the stand-in does not know {arguments}")


if __name__ == "__main__":
    main(Path(os.environ["STAND_IN_BUILD"]))
