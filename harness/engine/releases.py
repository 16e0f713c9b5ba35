"""vLLM's published releases, as its makers list them on PyPI."""

import os

from packaging.version import InvalidVersion, Version

from nightowl_base.errors import InfraError, InputError


def release_named(text: str) -> str:
    """Spell a version as it is published: `v0.28` is `0.28.0`."""
    try:
        version = Version(text)
    except InvalidVersion:
        raise InputError(f'"{text[:80]}" is not a release\'s version, such as 0.32.0') from None
    return version.public.replace(
        version.base_version, version.base_version + ".0" * (3 - len(version.release)), 1
    )


def published_releases() -> list[str]:
    """List the final releases that have not been withdrawn, oldest first."""
    import requests
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, NoSuchProjectError, PyPISimple

    index = os.environ.get("PIP_INDEX_URL") or PYPI_SIMPLE_ENDPOINT
    try:
        with PyPISimple(index) as client:
            files = client.get_project_page("vllm", timeout=30).packages
        versions = {Version(file.version) for file in files if file.version and not file.is_yanked}
    except (requests.RequestException, NoSuchProjectError, ValueError) as error:
        cause = f"{index} does not list vLLM's releases ({type(error).__name__})"
        raise InfraError(f"{cause}; set PIP_INDEX_URL to an index that does", "download") from None
    return [release_named(str(each)) for each in sorted(versions) if not each.is_prerelease]
