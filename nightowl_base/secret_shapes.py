"""Find secrets by where they stand: in a header, a query, a JSON object or after an option."""

import re
from collections.abc import Iterator

# No value holds a quote or a backslash, so that JSON stays JSON once it is masked.
_WORD = r"""[^\s'"\\,;&<>(){}\[\]$*]"""
_QUOTE = r"""\\{0,3}['"]"""
# A bare "key" or "token" is not among these: an engine's logs and answers are full of them.
_NAME = (
    r"[\w-]{0,40}(?:api[_-]?keys?|secret|passw(?:or)?d|(?:access|secret|private)[_-]?key"
    r"|(?:hf|hub|auth|access|api|bearer|refresh|session|github|private)[_-]?token)"
)
_HEADER = (
    r"(?:authorization|\bx-[\w-]{0,40}(?:key|token|secret|auth)|api-?key|(?:private|job)-token)"
)
_SCHEME = r"(?:bearer|basic|token|api-?key|key|bot|negotiate)"
_USER_OPTION = r"""(?<!\S)(?:-[sfklv]{0,5}u ?|--(?:proxy-)?user[ =])['"]?"""
_LOGIN = r"(?:(?!\d+:\d+\b)([\w.@+-]{1,80}):(?![:/]|\1\b)|:)"  # not docker's 0:0 or root:root
_OF_A_LOGIN = r"""[^\s'"\\/@?#,]{1,200}"""
_USER_HINTS = ("-u", "su ", "fu ", "ku ", "lu ", "vu ", "-proxy-user")
_ASSIGNED = ("key=", "keys=", "token=", "secret=", "password=", "passwd=")

# Each shape is tried only on text that has one of its hints, since logs are large.
_SHAPES = [
    (hints, re.compile(pattern, re.IGNORECASE))
    for hints, pattern in (
        (
            ("authorization", "-key", "-token", "-secret", "-auth", "apikey"),
            rf"{_HEADER}(?:{_QUOTE})?: ?(?:{_QUOTE})?(?:{_SCHEME} |(?!{_SCHEME}\b))"
            rf"(?P<secret>{_WORD}{{6,}})",
        ),
        (
            ("-h ", "--header"),
            rf"""(?:-H |--header[ =])['"]?[\w-]{{0,60}}(?:key|token|secret|auth): ?"""
            rf"(?!{_SCHEME} )(?P<secret>{_WORD}{{6,}})",
        ),
        (("cookie: ",), r"""cookie: [\w.-]{1,80}=(?P<secret>[^'"\\\r\n]+)"""),
        (
            (*_ASSIGNED, "sig=", "signature=", "credential=", "auth=", "jwt=", "pwd="),
            rf"[?&](?:{_NAME}|key|token|sig|auth|jwt|pwd"
            rf"|[\w-]{{0,20}}(?:signature|credential|security-token))=(?P<secret>{_WORD}+)",
        ),
        (
            _ASSIGNED,  # a shell's variable, or a quoted keyword argument; others are source code
            r"(?<![\w-])(?=[\w-]{6,60}=)"  # this spares most words the slow part
            rf"(?:(?-i:(?=[A-Z\d_]+=)){_NAME}=|{_NAME}=\[?{_QUOTE})(?P<secret>{_WORD}{{8,}})",
        ),
        (
            ("-key ", "_key ", "-token ", "-password ", "-bearer "),  # a plain word there is prose
            rf"""--(?:{_NAME}|oauth2-bearer) ['"]?(?!-)(?=\S{{0,200}}[\d_-])"""
            rf"""(?P<secret>{_WORD}{{8,}})""",
        ),
        (("@",), rf"://(?P<secret>{_OF_A_LOGIN}(?:@{_OF_A_LOGIN}){{1,5}})(?=@)"),
        (
            ("key", "_token", "-token", "secret", "passw"),
            rf"""['"]{_NAME}{_QUOTE} ?: {{0,4}}\[?{_QUOTE}(?P<secret>[^'"\\\r\n*]+)""",
        ),
        (
            ("api_key",),  # as vLLM logs its arguments
            r"""api_keys?['"]: \[(?:['"][^'"\r\n]{0,200}['"], )+['"](?P<secret>[^'"\\\r\n*]+)""",
        ),
        (
            _USER_HINTS,
            rf"""{_USER_OPTION}{_LOGIN}(?P<secret>{_WORD}[^\s'"\\;)]*)""",
        ),
        (
            _USER_HINTS,  # a token in the user's place, with no password
            rf"""{_USER_OPTION}(?P<secret>[\w-]{{12,}})(?=:(?![^\s'"]))""",
        ),
        (
            (" login ",),  # as of docker, podman and helm
            rf"""\blogin (?:\S+ ){{0,6}}?-p ['"]?(?P<secret>{_WORD}[^\s'"\\;)]*)""",
        ),
        (
            ("curl ",),
            r"""curl (?:\S+ ){0,12}?(?:-b|--cookie) ['"]?[\w.-]{1,80}=(?P<secret>[^\s'"\\;*]+)""",
        ),
        (
            ("hooks.slack.com", "/api/webhooks/"),
            r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{20,})",
        ),
    )
]
# An argument is a setting, so there a plain "token" is a secret too.
_IN_ARGUMENT = re.compile(rf"""['"]token{_QUOTE}: ?{_QUOTE}(?P<secret>[^'"\\\r\n*]+)""")
# One of several settings in a word, as in lm-eval's `pretrained=NAME,token=SECRET`.
_IN_LIST = re.compile(
    rf"[,;](?:{_NAME}|token|(?-i:[A-Z_]+_TOKEN))=(?P<secret>{_WORD}+)", re.IGNORECASE
)
# vLLM takes any number of keys after the option.
_API_KEYS = re.compile(r"""--api[_-]keys?[ =]((?: *(?!-)['"]?[\w.~+/=:-]+['"]?(?![^\s;]))+)""")


def hide_shaped(text: str, mask: str) -> str:
    """Replace each secret that can be told by its place in `text`."""
    for shape in _hinted(text):
        text = shape.sub(lambda found: found[0].removesuffix(found["secret"]) + mask, text)
    return text


def shaped_secrets(line: str) -> Iterator[str]:
    """Give the secrets of a command line."""
    for shape in (*_hinted(line), _IN_ARGUMENT, _IN_LIST):
        yield from (found["secret"] for found in shape.finditer(line))
    for keys in _API_KEYS.findall(line):
        yield from (key.strip("'\"") for key in keys.split())


def _hinted(text: str) -> list[re.Pattern[str]]:
    lower = text.lower()
    return [shape for hints, shape in _SHAPES if any(hint in lower for hint in hints)]
