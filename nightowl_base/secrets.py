"""Keep tokens and passwords out of everything that is stored or shown."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nightowl_base.secret_shapes import hide_shaped, shaped_secrets

MASK = "***"
# Shorter values, such as the 1 of a switch, would blank ordinary text.
_SHORTEST_SECRET = 8
_SHORTEST_DECLARED = 4
# It names further secret variables, and so reaches every worker and Slurm node.
DECLARED_VARIABLE = "NIGHTOWL_MASK"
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
_SEVERAL_SECRETS = re.compile(
    r"(?:^|[_-])(?:api[_-]?keys|secrets|passwords|(?:access|api|auth)[_-]tokens)$", re.IGNORECASE
)
_HARMLESS_KEY = re.compile(r"(?:step|group|cache|sort|public)[_-]key$", re.IGNORECASE)
# A setting inside a shell line, as in `sh -c "server --api-key X"`.
_SETTING = re.compile(r"""(?<!\S)(--[\w-]+(?=[ =])|\w+(?==))[ =]+['"]?([^\s'"-][^\s'";]*)""")


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None and not _HARMLESS_KEY.search(name)


def declared_names() -> set[str]:
    return set(os.environ.get(DECLARED_VARIABLE, "").replace(",", " ").split())


def declare_secrets(names: Iterable[str]) -> None:
    """Have these variables masked by value from now on, here and in every process started here."""
    if wanted := declared_names().union(names):
        os.environ[DECLARED_VARIABLE] = ",".join(sorted(wanted))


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


class StableMasker:
    """Masks by rules that never change, since configuration hashes and signatures rest on them."""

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
            name: MASK if self._is_secret(name) else self.text(value)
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
            return MASK if self._is_secret(key) else self.text(value)
        return value

    def command(self, command: Sequence[str]) -> list[str]:
        secret = _secret_arguments(command)
        return [
            word.removesuffix(secret[index]) + MASK if index in secret else self.text(word)
            for index, word in enumerate(command)
        ]

    def _is_secret(self, name: str) -> bool:
        return is_secret_name(name)


class Masker(StableMasker):
    """Masks the secrets of one environment and command line, wherever they turn up."""

    def __init__(self, environment: Mapping[str, str], *commands: Sequence[str]) -> None:
        super().__init__(environment, *commands)
        self._declared = declared_names()
        values = [secret for command in commands for secret in shaped_secrets(" ".join(command))]
        for name, value in environment.items():
            if _SEVERAL_SECRETS.search(name):
                values += re.split(r"[,\s]+", value)
            elif ":" in value:
                values += shaped_secrets(value)
        declared = [environment.get(name, "").strip() for name in self._declared]
        # A log may show one line of a key, or a webhook's path without its host.
        values += [line for value in declared for line in value.splitlines()]
        for name in filter(self._is_secret, environment):
            values += re.findall(r"^https?://[^/\s]+/(\S{16,})", environment[name])
        found = {value for value in values if len(value) >= _SHORTEST_SECRET}
        found |= {value for value in declared if len(value) >= _SHORTEST_DECLARED}
        self.secrets = sorted(found.union(self.secrets), key=len, reverse=True)

    def text(self, text: str) -> str:
        return hide_shaped(super().text(text), MASK)

    def command(self, command: Sequence[str]) -> list[str]:
        """Mask a command. A secret too short to seek everywhere is masked at a word's end."""
        own = list(shaped_secrets(" ".join(command)))
        return [
            next((word.removesuffix(s) + MASK for s in own if word.rpartition(":")[2] == s), word)
            for word in super().command(command)
        ]

    def _is_secret(self, name: str) -> bool:
        return name in self._declared or is_secret_name(name) or bool(_SEVERAL_SECRETS.search(name))
