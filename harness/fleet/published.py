"""Whether the image or wheel that a lane needs has been published for a commit."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from harness.engine import sources
from harness.matrix import Matrix
from harness.matrix.ci_keys import COMMIT
from nightowl_base.errors import InfraError

_SECONDS = 10
_MANIFESTS = ", ".join(
    f"application/vnd.{kind}+json"
    for kind in (
        *("oci.image.index.v1", "oci.image.manifest.v1"),
        *("docker.distribution.manifest.list.v2", "docker.distribution.manifest.v2"),
    )
)

# Given a commit, it says what is absent, or None. It raises InfraError if it cannot tell.
Lookup = Callable[[str], str | None]


def lookups_for(
    matrix: Matrix, lanes: Sequence[str], *, is_merged: bool = True
) -> dict[str, Lookup]:
    found = {}
    for name in lanes:
        lane = matrix.lanes[name]
        image = lane.ci.image_for(is_merged=is_merged)
        if lane.ci.wheel:
            found[name] = _wheel_lookup(lane.vendor)
        elif image and COMMIT in image:
            found[name] = _image_lookup(image)
    return found


def newest_published(commits: Sequence[str], lookups: Mapping[str, Lookup]) -> str:
    """The first commit that has all. What is never found is given up, so that the rest can run."""
    needs = list(lookups.values())
    while True:
        misses: Counter[Lookup] = Counter()
        found = set()
        for commit in commits:
            for need in sorted(needs, key=lambda need: -misses[need]):  # the rarest first
                if _lacks(need, commit, needs):
                    misses[need] += 1
                    break
                found.add(need)
            else:
                return commit
        worst = max(misses, key=lambda need: (need not in found, misses[need]))
        needs = [need for need in needs if need is not worst]


def unpublished(commit: str, lookups: Mapping[str, Lookup]) -> dict[str, str]:
    """By lane, what is known to be absent."""
    needs = list(lookups.values())
    return {lane: gap for lane, need in lookups.items() if (gap := _lacks(need, commit, needs))}


def has_image(image: str) -> bool:
    """Ask the registry as an anonymous `docker pull` does. Raises InfraError if it will not say."""
    import requests

    url, headers = _manifest_url(image), {"Accept": _MANIFESTS}
    try:
        answer = requests.head(url, headers=headers, timeout=_SECONDS)
        challenge = dict(re.findall(r'(\w+)="([^"]*)"', answer.headers.get("WWW-Authenticate", "")))
        if answer.status_code == 401 and "realm" in challenge:
            grant = requests.get(challenge.pop("realm"), challenge, timeout=_SECONDS).json()
            headers["Authorization"] = f"Bearer {grant.get('token') or grant.get('access_token')}"
            answer = requests.head(url, headers=headers, timeout=_SECONDS)
    except (requests.RequestException, AttributeError):
        raise InfraError(f"{url} gave no usable answer") from None
    if answer.status_code not in (200, 404):
        raise InfraError(f"{url} answered HTTP {answer.status_code}")
    return answer.status_code == 200


def _lacks(need: Lookup, commit: str, needs: list[Lookup]) -> str | None:
    """A source that cannot be asked, such as a private registry, is dropped from `needs`."""
    try:
        return need(commit)
    except InfraError:
        needs.remove(need)
        return None


def _wheel_lookup(vendor: str) -> Lookup:
    @cache
    def lookup(commit: str) -> str | None:
        try:
            sources.makers_index(vendor, commit)
        except sources.NoWheelError as error:
            return str(error)
        return None

    return lookup


def _image_lookup(template: str) -> Lookup:
    @cache
    def lookup(commit: str) -> str | None:
        image = template.replace(COMMIT, commit)
        return None if has_image(image) else f"there is no image {image}"

    return lookup


def _manifest_url(image: str) -> str:
    """As Docker reads a name: its first part is a host only if it looks like one."""
    host, slash, path = image.partition("/")
    if not slash or not (host == "localhost" or re.search("[.:]", host)):
        host, path = "docker.io", image
    if host == "docker.io":
        host, path = "registry-1.docker.io", path if "/" in path else f"library/{path}"
    name, _, tag = path.partition(":")
    scheme = "http" if host.partition(":")[0] in ("localhost", "127.0.0.1") else "https"
    return f"{scheme}://{host}/v2/{name}/manifests/{tag or 'latest'}"
