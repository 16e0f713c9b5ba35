"""What a source tree of vLLM offers. Its files are only read: they may be a pull request's."""

import ast
import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from itertools import permutations
from pathlib import Path

from nightowl_base.errors import InputError

_OPTION_FILES = re.compile(r"vllm/(engine/arg_utils|entrypoints/(.*/cli_args|cli/serve))\.py")
_ROUTE = re.compile(r'(?:@\w+\.(?:get|post|api_route)|Mount)\(\s*"(/[^"]*)"')
_LOG_CALL = re.compile(r'logger\.(debug|info|warning)(?:_once)?\(\s*((?:f?"[^"\n]*"\s*)+)')
_PLACEHOLDER = re.compile(r"%[.\d]*[sdrf]|\{[^{}]*\}")
_CONFIG_KEY = re.compile(r"""\b(?:eval_)?config(?:\.get\(\s*|\[)["'](\w+)["']""")


def is_vllm_source(folder: Path) -> bool:
    return (folder / "vllm" / "envs.py").is_file()


class VllmSource:
    def __init__(self, folder: Path) -> None:
        if not is_vllm_source(folder):
            raise InputError("is not the top of vLLM's source: it has no vllm/envs.py", folder)
        self.folder = folder

    def text(self, name: str) -> str:
        """Empty for a file that is not there."""
        path = self.folder / name
        return path.read_text("utf-8", "replace") if path.is_file() else ""

    def tree(self, name: str) -> ast.Module | None:
        """None for a file that this Python cannot parse."""
        try:
            return ast.parse(self.text(name))
        except (SyntaxError, ValueError, RecursionError):
            return None

    def mentions(self, word: str) -> bool:
        """Whether its code has that word as a string, as it has a variable's or a metric's name."""
        return any(f'"{word}"' in text for text in self._code.values())

    @cached_property
    def options(self) -> set[str]:
        """Those of `vllm serve`. The front end's are made from the fields of its classes."""
        found = set()
        for name in filter(_OPTION_FILES.fullmatch, self._code):
            for node in ast.walk(self.tree(name) or ast.parse("")):
                if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".add_argument"):
                    found |= {str(a.value) for a in node.args if isinstance(a, ast.Constant)}
                elif isinstance(node, ast.ClassDef) and node.name.endswith("FrontendArgs"):
                    fields = (each.target for each in node.body if isinstance(each, ast.AnnAssign))
                    found |= {f"--{ast.unparse(field).replace('_', '-')}" for field in fields}
        return found

    def takes(self, option: str) -> bool:
        """It also takes `--no-a`, `--a_b`, `--a.key`, `-O3`, and a name's unique beginning."""
        name = re.split("[=.]", option)[0].replace("_", "-")
        forms = {name, name.replace("--no-", "--", 1)}
        if "_inverse_prefixes" in self.text("vllm/utils/argparse_utils.py"):  # from 0.35
            forms |= {name.replace(a, b, 1) for a, b in permutations(("--enable-", "--disable-"))}
        if forms & self.options or re.fullmatch(r"-O\d?", name):
            return True
        return sum(known.startswith(name) for known in self.options) == 1

    @cached_property
    def routes(self) -> set[str]:
        served = (text for name, text in self._code.items() if name.startswith("vllm/entrypoints/"))
        return {route for text in served for route in _ROUTE.findall(text)}

    def log_lines(self, value: str) -> Iterator[tuple[str, str, str]]:
        """Each logging call's file, level and line, with `value` for whatever is filled in."""
        for name, level, form in self._log_calls:
            yield name, level, _PLACEHOLDER.sub(value, form)

    def has_test(self, test_id: str) -> bool:
        path, *names = test_id.partition("[")[0].split("::")
        if not names or (tree := self.tree(path)) is None:
            return (self.folder / path).exists()
        return set(names) <= {getattr(node, "name", None) for node in ast.walk(tree)}

    def config_keys(self, runner: str) -> set[str]:
        """Those that one of its test runners reads from a config file."""
        return set(_CONFIG_KEY.findall(self.text(runner)))

    @cached_property
    def pythons(self) -> str | None:
        """Such as `>=3.11,<3.15`."""
        try:
            return str(tomllib.loads(self.text("pyproject.toml"))["project"]["requires-python"])
        except (tomllib.TOMLDecodeError, KeyError):
            return None

    @cached_property
    def rocm_python(self) -> str | None:
        page = self.text("docs/getting_started/installation/gpu.rocm.inc.md")
        return next(iter(re.findall(r"Python (3\.\d+) required for ROCm", page)), None)

    @cached_property
    def _code(self) -> dict[str, str]:
        names = (str(path.relative_to(self.folder)) for path in self.folder.glob("vllm/**/*.py"))
        return {name: self.text(name) for name in names}

    @cached_property
    def _log_calls(self) -> list[tuple[str, str, str]]:
        return [
            (name, level, "".join(re.findall(r'"([^"]*)"', pieces)))
            for name, text in self._code.items()
            for level, pieces in _LOG_CALL.findall(text)
        ]
