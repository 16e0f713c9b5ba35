"""A stable id for a fault: what is left of its title once the accidents of one run are gone.

A crash on the host is also signed by the crashing thread's innermost Python frame outside torch and
the standard library. A stock message, or an assertion that shows only values, is signed by its line
of source. A GPU fault is never signed by a frame, since it surfaces at the next synchronisation,
but by the kernel that a core dump or compute-sanitizer names.
"""

import hashlib
import re

from nightowl_base.secrets import Masker, StableMasker

_LONGEST_TITLE = 200
_LONGEST_SIGNED = 600  # of a message; what follows is data, such as a list of tensors
_LONGEST_SEARCHED = 2000
# These kinds were parts of `unknown`, and are signed as that, so that their faults keep their ids.
_SIGNED_AS = {"exception": "unknown", "build_error": "unknown"}

_SIGNED = StableMasker({})
_MASKER = Masker({})  # knows tokens by their look, and credentials in URLs
# A set of names, which Python prints in another order each time; a long one is cut short.
_SET = re.compile(r"\{('[^']*'(?:, '[^']*')*)(?:(\})|,? ?(?:'[^']*)?$)")

_ACCIDENTS = (
    (r"\b[a-z][a-z0-9+]{1,10}://[^\s'\")>]+", "<url>"),
    (r"(?<![\w/>)])(?:[A-Za-z]:\\|~?/|\.\.?/)[^\s'\",;:)]*[^\s'\",;:).]", "<path>"),
    (r"(?<![\w./-])[\w.-]+(?:/[\w.-]+)+\.[A-Za-z]\w{0,11}\b|\btmp[a-z0-9_]{8}\b", "<path>"),
    (r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (?:\w{3} +\d+|\d+ \w{3})\b", "<time>"),
    (r"\b\d{4}-\d\d-\d\d(?:[T ][\d:.,]*\d(?:Z|[+-]\d\d:?\d\d)?)?|\b\d+:\d\d:\d\d(?:[.,]\d+)?",
     "<time>"),
    (r"(?i)\b[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(?:\.\d)?\b", "<id>"),  # on the PCI bus
    # A host and its port; a source file and its line look alike.
    (r"(?i)(?:\[[\w.:-]+\]|(?<![\w.-])(?:localhost|\w+[.-][\w.-]+))"
     r"(?<!\.[ch])(?<!\.(?:cc|cu|py|rs|go|js|ts))(?<!\.(?:cpp|cuh|hpp|hip))(?<!\.java):\d{2,5}\b",
     "<host>:N"),
    (r"\bhost='[^']*'", "host='<host>'"),
    (r"(?i)\b0x[0-9a-f]+|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
    (r"(?i)(?<![a-z0-9])(?:(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,}|[0-9a-f]{12,})(?![a-z0-9])",
     "<id>"),
    (r"(?i)\b(host(?:name)?[ =]'?|node[ =]'?)[a-z][\w.-]*\d[\w.-]*", r"\1<host>"),
    (r"(?i)(?<![a-z])(rank|pid|gpu|node|gw|worker|thread|port|[tdpe]p|req|job|run)_?\d+", r"\1N"),
    (r"(?<![\w.])\d+(?:[.,]\d+)* ?(?:[KMGTkmgt]i?[Bb]|bytes?|B)\b", "<size>"),
    (r"(?<![\w.])(?:\d+(?:\.\d+)?(?:[hms]|[mun]s| ?(?:sec(?:ond)?|min(?:ute)?)s?))+\b", "<time>"),
)  # fmt: skip
_NO_PATH = re.compile(r"</[\w|:-]+>|(?<![\w/.:])/v\d(?:/[a-z_]+)+(?![\w/.])")  # a tag, or a route
_KEPT_SLASH = "\ue000"  # a character for private use
_FOLDERS_OF_SOURCE = re.compile(
    r"(?<![^\s(\['\"])(?:[A-Z]:)?[\w.~+/\\-]*[/\\](?=[\w-]+\.(?:c|cc|cpp|cuh?|h|hpp|hip|m|rs)[:(]\d)"
)
# Digits within a name (sm_89, gfx942, fp8) stay, and so do those of a code.
_NUMBER = (
    r"(?i)(?P<code>\b(?:errno|error|code|status|signal|http|xid|exit|capability)"
    r"[ :=(]{1,3}-?\d{1,3}(?:\.\d)?\b|\b[45]\d\d(?= (?:Client|Server) Error))"
    r"|(?<![a-z\d_])(?:(?<![\w>])-)?\d+(?:\.\d+|,\d{3}|x\d+)*(?:e[+-]?\d+)?|(?<=_)\d{4,}"
)


def without_secrets(text: str) -> str:
    return _MASKER.text(text)


def normalise(message: str) -> str:
    """`message` without its pids, addresses, sizes, times and paths."""
    message = _FOLDERS_OF_SOURCE.sub("", message[:_LONGEST_SEARCHED]) + message[_LONGEST_SEARCHED:]
    message = _NO_PATH.sub(lambda kept: kept[0].replace("/", _KEPT_SLASH), message)
    return normalise_as_released(message).replace(_KEPT_SLASH, "/")


def normalise_as_released(message: str) -> str:
    """As the first release did it, which took tags, routes and source files for paths."""
    message = _SET.sub(_in_order, message)
    text = " ".join(_SIGNED.text(message[:_LONGEST_SIGNED]).split())
    for accident, placeholder in _ACCIDENTS:
        text = re.sub(accident, placeholder, text)
    text = re.sub(_NUMBER, lambda number: number["code"] or "N", text)
    return re.sub(r"\bN(?:, ?N\b)+", "N", text)


def _in_order(found: re.Match[str]) -> str:
    names = {re.sub(r"(?<=\.)\d+(?=\.)", "N", name) for name in found[1].split(", ")}
    return f"{{{', '.join(sorted(names))}}}" if found[2] else "{...}"


def shorten(text: str, longest: int = _LONGEST_TITLE) -> str:
    return text if len(text) <= longest else text[: longest - 3] + "..."


def sign(kind: str, normalised_title: str) -> str:
    content = f"{_SIGNED_AS.get(kind, kind)}:{shorten(normalised_title).casefold()}"
    return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:12]
