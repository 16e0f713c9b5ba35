"""An API's token goes to one origin only, and never travels bare."""

import ipaddress
from collections.abc import Callable

import requests
from urllib3.util import parse_url

from nightowl_base.errors import InputError

HttpOrigin = tuple[str | None, str | None, int | None]
Authoriser = Callable[[requests.PreparedRequest], requests.PreparedRequest]


def bearer_for(url: str, token: str) -> Authoriser:
    """Make a session's `auth` for the API at `url`. Unlike a header, it outranks ~/.netrc."""
    scheme, host, _ = origin = origin_of(url)
    if not host or not (scheme == "https" or (scheme == "http" and _is_loopback(host))):
        raise InputError(
            "the API's URL must be https://HOST, or the token would be sent unencrypted"
        )

    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if origin_of(request.url or "") == origin:
            request.headers["Authorization"] = f"Bearer {token}"
        return request

    return authorise


def may_use_proxy(url: str) -> bool:
    return not _is_loopback(origin_of(url)[1] or "")


def origin_of(url: str) -> HttpOrigin:
    """Read a URL by the parser that makes the connection, so that the two cannot disagree."""
    try:
        parts = parse_url(url)
    except ValueError:
        return None, None, None
    return parts.scheme, parts.host, parts.port or (443 if parts.scheme == "https" else 80)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
