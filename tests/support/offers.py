"""Find the commands that a text or a site offers, and run them as a user would."""

import html
import re
import shlex

# After a label, between backticks, in a fence, or in a page's box for copying.
_OFFERED = re.compile(r"(?:: |`|^|<code>)((?:cd \S+ && )?nightowl [^`<\n]+)", re.MULTILINE)
_MARKDOWN = re.compile(r"\\(?=[\\`*_\[\]<>|&~$!#])|&#8288;")


def offered_in(text):
    return {html.unescape(found).strip() for found in _OFFERED.findall(text.replace("&amp;", "&"))}


def offered_by(*folders):
    """The commands in every page, summary and draft under these folders, but for their logs."""
    paths = (path for folder in folders for path in folder.rglob("*.*"))
    shown = (p for p in paths if p.suffix in (".html", ".md") and p.parent.name != "logs")
    return {line for path in shown for line in offered_in(_MARKDOWN.sub("", path.read_text()))}


def run_offered(program, line, cwd=None):
    words = shlex.split(line)
    if words[0] == "cd":
        cwd, words = words[1], words[3:]
    return program(*words[1:], **({"cwd": cwd} if cwd else {}))
