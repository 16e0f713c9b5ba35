"""What GitHub's upload-artifact and download-artifact do, with a folder for a store."""

import fnmatch
import json
import os
import sys
from pathlib import Path

from tests.support.stand_in_agent import copy_files, files_under


def upload(options, folder, store):
    path, *excluded = options["path"].splitlines()
    names = [
        name
        for name in files_under(folder / path)
        if not any(fnmatch.fnmatch(f"!{path}/{name}", pattern) for pattern in excluded)
    ]
    assert not (store / options["name"]).exists()
    if names:  # an artifact is listed only once it is whole
        copy_files(folder / path, names, store.parent / options["name"])
        store.mkdir(exist_ok=True)
        (store.parent / options["name"]).rename(store / options["name"])


def download(options, folder, store):
    if options.get("name") and not (store / options["name"]).exists():
        sys.exit(f"Artifact not found for name: {options['name']}")
    for artifact in store.glob(options.get("name") or options["pattern"]):
        is_flat = options.get("name") or options.get("merge-multiple")
        target = folder / options["path"] / ("" if is_flat else artifact.name)
        copy_files(artifact, files_under(artifact), target)


if __name__ == "__main__":
    given = json.loads(os.environ["OPTIONS"])
    if given.get("pattern") and given["pattern"] == os.environ.get("STAND_IN_FAILING_DOWNLOAD"):
        sys.exit("Unable to download artifact(s): Artifact download failed after 5 retries.")
    action = upload if sys.argv[1] == "upload" else download
    action(given, Path.cwd(), Path(os.environ["STAND_IN_ARTIFACTS"]))
