"""List a checkout's public Python names, and say which of such a list today's code has lost.

A line of the list is `module`, `module:name` or `module:Class.member`, followed by a signature
where the name can be called. `...` stands for any default.
"""

import ast
import dis
import enum
import importlib.util
import inspect
import pkgutil
from inspect import Parameter

PACKAGES = ("nightowl", "harness", "evals", "flaky_tracker", "nightowl_base")
ENGINE_ONLY = ("torch", "vllm", "safetensors", "huggingface_hub", "lm_eval", "datasets")
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def public_names(root):
    """The list's lines, for the checkout at `root`, which must be the one that Python imports."""
    for path in sorted(path for package in PACKAGES for path in (root / package).rglob("*.py")):
        name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        yield name
        module = imported(name)
        for each in _bound(ast.parse(path.read_bytes()).body, path.stem == "__init__"):
            if module and not each.startswith("_") and hasattr(module, each):
                yield from _described(name, each, getattr(module, each))


def imported(name):
    """Import a module. Gives None for one that is there but is a program, or needs the engine."""
    if name.endswith(".__main__") and importlib.util.find_spec(name):
        return None
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in ENGINE_ONLY:
            raise
        return None


def _bound(statements, with_imports):
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in getattr(node, "targets", None) or [node.target]:
                for each in ast.walk(target):
                    if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                        yield each.id
        elif isinstance(node, ast.ImportFrom):
            if with_imports and (node.level or node.module.split(".")[0] in PACKAGES):
                yield from (alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.If | ast.Try):
            yield from _bound(node.body + node.orelse, with_imports)


def _described(module, name, thing):
    yield f"{module}:{name}{_signature_text(thing)}"
    if inspect.isclass(thing) and _is_ours(thing):
        for member in sorted(_members(thing)):
            yield f"{module}:{name}.{member}{_signature_text(getattr(thing, member, None))}"


def _is_ours(thing):
    return str(getattr(thing, "__module__", "")).split(".")[0] in PACKAGES


def _members(cls):
    """Methods, properties, fields and what `__init__` sets, without those that libraries add."""
    found = set(getattr(cls, "__members__", ()))
    for base in filter(_is_ours, cls.__mro__):
        found |= {*vars(base), *inspect.get_annotations(base)}
        if inspect.isfunction(init := vars(base).get("__init__")):
            steps = dis.get_instructions(init)
            found |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    return {name for name in found if not name.startswith(("_", "model_config", "model_post_"))}


def _signature(thing):
    if not callable(thing) or not _is_ours(thing) or isinstance(thing, enum.EnumType):
        return None
    try:
        return inspect.signature(thing)
    except ValueError:  # an exception that adds no `__init__`
        return None


def _signature_text(thing):
    if (signature := _signature(thing)) is None:
        return ""
    bare = [
        Parameter(each.name, each.kind, default=each.empty if each.default is each.empty else ...)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def loss(line):
    """Say what a program that uses this line's name would meet today; None if it still works."""
    name, bracket, parameters = line.partition("(")
    module, _, path = name.partition(":")
    owner, _, member = path.partition(".")
    try:
        if imported(module) is None or not path:
            return None
        thing = pkgutil.resolve_name(f"{module}:{owner}")
    except (ImportError, AttributeError) as error:
        return None if member else f"{name} is gone ({error})"
    if member:
        if not hasattr(thing, member) and member not in _members(thing):
            return f"{name} is gone"
        thing = getattr(thing, member, None)
    if not bracket or _signature_text(thing) == bracket + parameters:
        return None
    if not callable(thing):
        return f"{name} can no longer be called"
    today = inspect.signature(thing)
    # Python's own parser reads the recorded parameters back.
    released = inspect.signature(eval(f"lambda {parameters[:-1]}: None"))
    change = breaking_change(released, today)
    return change and f"{line}: {change}"


def breaking_change(released, today):
    """Say why a call that fitted the released signature would not fit today's; None if all do."""
    now = list(today.parameters.values())
    for place, was in enumerate(released.parameters.values()):
        if was.kind in VARIADIC:
            if was.kind not in [each.kind for each in now]:
                return f"{was} is gone"
            if was.kind is was.VAR_POSITIONAL and now[place].kind is not was.kind:
                return f"a new parameter stands before {was}"
            continue
        kept = today.parameters.get(was.name)
        if kept is None:
            return f"{was.name} is gone"
        if kept.kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD):
            return f"{was.name} is now {kept.kind.description}"
        if was.kind in POSITIONAL and now.index(kept) != place:
            return f"{was.name} is no longer parameter {place + 1}"
        if was.default is not was.empty and kept.default is kept.empty:
            return f"{was.name} lost its default"
    for new in now:
        required = new.default is new.empty and new.kind not in VARIADIC
        if required and new.name not in released.parameters:
            return f"{new.name} is new and has no default"
    return None
