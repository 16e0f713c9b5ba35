"""Where the problems come from: the user's folder, the cache, or a pinned download."""

import hashlib
import os
from pathlib import Path

from evals.gsm8k.dataset import MAX_FILE_BYTES, Dataset, read_problems
from nightowl_base.cache import cache_folder, download
from nightowl_base.textfile import read_bytes

# GSM8K: Cobbe et al., 2021, MIT licence.
_COMMIT = "3101c7d5072418e28b9008a6636bde82a006892c"
_URL = (
    f"https://raw.githubusercontent.com/openai/grade-school-math/{_COMMIT}/grade_school_math/data"
)
FILE_HASHES = {
    "train.jsonl": "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
    "test.jsonl": "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
}
_REVISION = "d70dfd5cadc31a98"  # Dataset.revision of those files


def load_gsm8k() -> Dataset:
    """Raises InputError for a bad file of the user's, and InfraError if it cannot be fetched."""
    given = os.environ.get("NIGHTOWL_GSM8K_DIR")
    folder = Path(given).expanduser() if given else _fetched()
    train, test = read_problems(folder / "train.jsonl"), read_problems(folder / "test.jsonl")
    dataset = Dataset("gsm8k", train, test)
    if dataset.revision == _REVISION:
        return dataset
    note = f"The problems in {folder} differ from the published GSM8K; recorded as gsm8k-local."
    return Dataset("gsm8k-local", train, test, note)


def _fetched() -> Path:
    folder = cache_folder() / "data" / f"gsm8k-{_COMMIT[:12]}"
    base = os.environ.get("NIGHTOWL_GSM8K_URL") or _URL
    for name, pinned in FILE_HASHES.items():
        path = folder / name
        cached = read_bytes(path, MAX_FILE_BYTES) if path.exists() else b""
        if hashlib.sha256(cached).hexdigest() != pinned:
            download(f"{base.rstrip('/')}/{name}", path, pinned)
    return folder
