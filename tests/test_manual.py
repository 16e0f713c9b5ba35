"""What the manual and the help point to exists: files, headings, commands, options, variables."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from harness.cli.main import build_app
from harness.matrix.key_reference import key_topics

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = ("nightowl", "harness", "evals", "flaky_tracker", "nightowl_base")
SOURCES = {
    path: path.read_text()
    for folder in (*PACKAGES, "ci", "benchmarks", "tests/support")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".py", ".yaml", ".yml", ".html", ".js")
}
PROGRAM = typer.main.get_command(build_app())
FENCED = re.compile(r"^```.*?\n(.*?)^```", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def resolves(link, folder, page=None):
    name, _, anchor = link.partition("#")
    path = folder / name if name else page
    if not anchor or not path.exists():
        return path.exists()
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text()), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def code_in(page):
    """The lines of its blocks of shell, and its inline code."""
    text = page.read_text()
    lines = "".join(FENCED.findall(text)).replace("\\\n", " ").splitlines()
    return lines + [
        " ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", text))
    ]


def calls_in(line):
    """The arguments of each call of the program in a line of shell."""
    for call in re.findall(r"(?:^|\$ |: |&& |\| )nightowl ([a-z-][^|&>#]*)", line):
        yield shlex.split(call.partition(" -- ")[0])


def mistakes(words):
    command = PROGRAM
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        name, *words = words
        if name not in command.commands:
            return [name]
        command = command.commands[name]
    if command.name == "keys" and words and words[0].islower() and words[0][0] != "-":
        return [] if words[0] in key_topics() else words
    known = {"--help"} | {o for each in command.params for o in each.opts + each.secondary_opts}
    options = [word.partition("=")[0] for word in words if re.fullmatch(r"--?[a-z]\S*", word)]
    return [option for option in options if option not in known]


def helps(command=PROGRAM):
    yield from f"{command.help}\n{command.epilog}".splitlines()
    for inner in getattr(command, "commands", {}).values():
        yield from helps(inner)


@each_page
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())
    assert [link for link in links if not resolves(link, page.parent, page)] == []


def test_the_readme_leads_to_every_page():
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def test_pages_that_the_source_names_exist():
    links = {
        link
        for text in SOURCES.values()
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", text)
    }
    assert links
    assert [link for link in links if not resolves(link, ROOT)] == []


@each_page
def test_commands_and_their_options_exist(page):
    calls = [call for line in code_in(page) for call in calls_in(line)]
    assert [(call, mistakes(call)) for call in calls if mistakes(call)] == []


def test_examples_in_the_help_are_real_calls():
    calls = [call for line in helps() for call in calls_in(line.strip())]
    assert len(calls) > len(PROGRAM.commands)
    assert [(call, mistakes(call)) for call in calls if mistakes(call)] == []


@each_page
def test_variables_benchmarks_and_make_targets_exist(page):
    code = "\n".join(code_in(page))
    known = "".join(SOURCES.values())
    variables = set(re.findall(r"NIGHTOWL_[A-Z_]*[A-Z]", code))
    assert [name for name in variables if name not in known] == []
    benchmarks = set(re.findall(r"\bbench_\w+", code))
    assert [name for name in benchmarks if ROOT / "benchmarks" / f"{name}.py" not in SOURCES] == []
    targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    assert set(re.findall(r"^(?:\$ )?make ([a-z-]+)", code, re.MULTILINE)) <= targets
