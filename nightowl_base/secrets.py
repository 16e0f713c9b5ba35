"""Keep tokens and passwords out of everything that is stored or shown."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

MASK = "***"
# Shorter values, such as the 1 of a switch, would blank ordinary text.
_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:token|secret|passw(?:or)?d|passphrase|pass|credentials?|(?:api)?key|auth"
    r"|authorization|cookie|webhook|dsn|pat)(?:$|[_-](?!(?:file|path|dir|sock|id)$))|password$",
    re.IGNORECASE,
)
# Tokens that can be told by their look, for text from a job whose environment is unknown.
_TOKENS = re.compile(
    r"\b(?:hf_[A-Za-z]{30,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|bk[a-z]{2,3}_[\w.-]{30,}"
    r"|sk-[\w-]{30,}|xox[a-z]-[\w-]{20,}|AKIA[0-9A-Z]{16})|(?<=Bearer )[\w.~+/=-]{16,}"
)
_URL_CREDENTIALS = re.compile(r"(?<=://)([^/@\s]{1,512})(?=@)")
_HARMLESS_KEY = re.compile(r"(?:step|group|cache|sort|public)[_-]key$", re.IGNORECASE)
# A setting inside a shell line, as in `sh -c "server --api-key X"`.
_SETTING = re.compile(r"""(?<!\S)(--[\w-]+(?=[ =])|\w+(?==))[ =]+['"]?([^\s'"-][^\s'";]*)""")


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None and not _HARMLESS_KEY.search(name)


def without_credentials(text: str) -> str:
    """`text`, less the user and password of each URL in it."""
    return _URL_CREDENTIALS.sub(MASK, text) if "@" in text else text


def _secret_arguments(command: Sequence[str]) -> dict[int, str]:
    """The secret in each argument that has one: `--api-key X`, `--api-key=X`, `HF_TOKEN=X`."""
    found = {}
    for index, argument in enumerate(command):
        name, equals, value = argument.partition("=")
        if name.startswith("--") and "=" in value and not is_secret_name(name):
            name, equals, value = value.partition("=")  # as in `--env=HF_TOKEN=X`
        if " " in argument or not re.fullmatch(r"[\w-]+", name) or not is_secret_name(name):
            continue
        following = command[index + 1] if index + 1 < len(command) else "-"
        if equals and value:
            found[index] = value
        elif name.startswith("--") and not equals and not following.startswith("-"):
            found[index + 1] = following
    return found


class Masker:
    """Masks the secrets of one environment and command line, wherever they turn up."""

    def __init__(self, environment: Mapping[str, str], *commands: Sequence[str]) -> None:
        values = [value for name, value in environment.items() if is_secret_name(name)]
        for command in commands:
            values += _secret_arguments(command).values()
        for text in (*environment.values(), *(word for command in commands for word in command)):
            # With its user, a password is long enough to mask even when it is short.
            for credentials in _URL_CREDENTIALS.findall(text):
                values += [credentials, credentials.rpartition(":")[2]]
            values += [value for name, value in _SETTING.findall(text) if is_secret_name(name)]
        self.secrets = sorted(
            {value for value in values if len(value) >= _SHORTEST_SECRET}, key=len, reverse=True
        )

    def text(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return without_credentials(_TOKENS.sub(MASK, text))

    def environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        return {
            name: MASK if is_secret_name(name) else self.text(value)
            for name, value in environment.items()
        }

    def structure(self, value: Any, key: str = "") -> Any:
        """A configuration of nested mappings and lists, whose lists may be command lines."""
        if isinstance(value, dict):
            return {name: self.structure(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            is_command = all(isinstance(word, str) for word in value)
            return self.command(value) if is_command else [self.structure(v) for v in value]
        if isinstance(value, str):
            return MASK if is_secret_name(key) else self.text(value)
        return value

    def command(self, command: Sequence[str]) -> list[str]:
        secret = _secret_arguments(command)
        return [
            word.removesuffix(secret[index]) + MASK if index in secret else self.text(word)
            for index, word in enumerate(command)
        ]
