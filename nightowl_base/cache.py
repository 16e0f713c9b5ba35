"""The cache folder, and downloads into it."""

import hashlib
import os
from pathlib import Path

import platformdirs

from nightowl_base.errors import InfraError
from nightowl_base.textfile import MIB, write_atomically

_TIMEOUT_SECONDS = (10, 60)  # to connect, and between two pieces


def cache_folder() -> Path:
    """Engines, builds and data: `NIGHTOWL_CACHE`, else the user's cache folder."""
    given = os.environ.get("NIGHTOWL_CACHE")
    return (
        Path(given).expanduser().absolute() if given else platformdirs.user_cache_path("nightowl")
    )


def download(url: str, path: Path, sha256: str, limit: int = 64 * MIB) -> None:
    """Fetch `url` to `path`, which appears only if the content has the pinned hash."""
    import requests

    content = bytearray()
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            if not response.ok:
                raise InfraError(f"{url} answered HTTP {response.status_code}", "download")
            for piece in response.iter_content(MIB):
                content += piece
                if len(content) > limit:
                    break
    except requests.RequestException as error:
        raise InfraError(f"{url} cannot be reached ({type(error).__name__})", "download") from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InfraError(f"{url} does not have the pinned hash {sha256[:12]}", "download")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, bytes(content))
