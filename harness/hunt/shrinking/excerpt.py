"""Copy a function of Nightowl's into one text, with all that it uses and nothing else.

So a script judges by the very rules that found the fault, and there is no second copy to keep.
"""

import ast
import importlib
import inspect
import itertools
import pickle
import sys
from collections.abc import Iterator
from functools import cache

Name = tuple[str, str]  # a module, and a name in it


@cache
def source_tree(module: str) -> ast.Module:
    return ast.parse(inspect.getsource(importlib.import_module(module)))


class Excerpt:
    def __init__(self, module: str) -> None:
        self._module = module
        self.given: dict[Name, str] = {}
        self.defined: dict[Name, tuple[str, ast.stmt]] = {}  # and whose names each one uses
        self.imported: dict[Name, tuple[str, str | None]] = {}
        self.read(module)

    def give(self, name: str, literal: str) -> None:
        """Give a constant another value. It stands first, as it is written."""
        self.given[self._module, name] = literal

    def redefine(self, name: str, expression: str, within: str | None = None) -> None:
        """Give a constant the value of an expression, with the names of the module `within`."""
        self.read(within := within or self._module)
        self.defined[self._module, name] = within, ast.parse(f"{name} = {expression}").body[0]

    def of(self, name: str) -> str:
        attributes: set[str] = set()
        while True:  # a method is copied once something that is copied names it
            copied = _Copy(self, attributes)
            copied.take((self._module, name))
            if copied.attributes <= attributes:
                break
            attributes |= copied.attributes
        given = [f"{n[1]} = {value}" for n, value in self.given.items() if n in copied.names]
        imports = sorted(copied.imports, key=lambda line: (line.startswith("from"), line))
        blocks = ["\n".join(imports), "\n".join(given)]
        for is_one_line, texts in itertools.groupby(copied.texts, lambda text: "\n" not in text):
            blocks.append(("\n" if is_one_line else "\n\n").join(texts))
        return "\n\n".join(blocks)

    def read(self, module: str) -> None:
        if any(known == module for known, _ in self.defined):
            return
        for node in source_tree(module).body:
            if isinstance(node, ast.Import):
                self.imported |= {(module, each.name): (each.name, None) for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = node.module or ""
                self.imported |= {(module, each.name): (source, each.name) for each in node.names}
            for name in _names_set_by(node):
                self.defined[module, name] = module, node


class _Copy(ast.NodeTransformer):
    """Copies definitions, each after those that it uses, without their functions' annotations."""

    def __init__(self, excerpt: Excerpt, methods: set[str]) -> None:
        self.texts: list[str] = []
        self.imports: set[str] = set()
        self.attributes: set[str] = set()
        self.names: set[Name] = set()
        self._excerpt, self._methods = excerpt, methods
        self._module = ""

    def take(self, name: Name) -> None:
        excerpt = self._excerpt
        if name in excerpt.given:
            self.names.add(name)
        elif name in excerpt.imported:
            source, member = excerpt.imported[name]
            if source.partition(".")[0] in sys.stdlib_module_names:
                self.imports.add(f"from {source} import {member}" if member else f"import {source}")
            elif member:
                excerpt.read(source)
                self.take((source, member))
        elif name in excerpt.defined and name not in self.names:
            within, node = excerpt.defined[name]
            self.names |= {(name[0], each) for each in _names_set_by(node)}
            outer, self._module = self._module, within
            twin = pickle.loads(pickle.dumps(node))  # ten times as quick as `deepcopy`
            self.texts.append(ast.unparse(self.visit(twin)))
            self._module = outer

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.take((self._module, node.id))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.attributes.add(node.attr)
        if isinstance(node.value, ast.Name):
            self.take((self._module, ast.unparse(node)))  # as in `import urllib.request`
            package, member = self._excerpt.imported.get((self._module, node.value.id), ("", None))
            if (module := f"{package}.{member}") in sys.modules and package.startswith("evals"):
                self._excerpt.read(module)
                self.take((module, node.attr))
                return ast.Name(node.attr)
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.body = [
            each
            for each in node.body
            if not isinstance(each, ast.FunctionDef)
            or each.name in self._methods
            or each.name.startswith("__")
        ]
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        node.body = [
            ast.Assign([each.target], each.value, lineno=0)
            if isinstance(each, ast.AnnAssign) and each.value
            else each
            for each in node.body
        ]
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)


def _names_set_by(node: ast.stmt) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield from (each.id for each in ast.walk(target) if isinstance(each, ast.Name))
