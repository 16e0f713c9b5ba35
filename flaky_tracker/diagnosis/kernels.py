"""The kernel that a CUDA core dump or compute-sanitizer blames."""

import re
from collections.abc import Iterable

# The phrases that open a report, whose frames follow within a few lines.
REPORT_PHRASES = ("coredump: Stack trace", "========= Invalid __", "CUDA Exception: ")
REPORT_LINES = 24

_FRAME = re.compile(
    r"coredump: +#\d+\s+0x\w+\s+(?P<dump>\S.*)"
    r"|^=+ +(?:at|Device Frame:) ?(?:0x\w+ in )?(?:\S+:\d+:)?(?P<sanitizer>\S.*)"
    r"|^#\d+ +(?:0x\w+ in )?(?P<debugger>.*)<<<"
)
_END_OF_REPORT = re.compile(r"^=+$|Saved host backtrace|coredump: Detected")


def blamed_kernel(report: Iterable[str]) -> str | None:
    """The outermost device frame: the inner ones are functions that many kernels share."""
    kernel = None
    for line in report:
        if kernel and _END_OF_REPORT.search(line):
            break
        if frame := _FRAME.search(line):
            kernel = _plain_name(frame["dump"] or frame["sanitizer"] or frame["debugger"])
    return kernel


def _plain_name(symbol: str) -> str | None:
    """Without template arguments and parameters, so that both tools give the same name."""
    if mangled := re.match(r"_Z(N?)L?", symbol):
        names, position = [], mangled.end()
        while length := re.match(r"\d{1,4}", symbol[position:]):
            start = position + length.end()
            position = start + int(length[0])
            names.append(symbol[start:position])
            if not mangled[1]:
                break
        symbol = "::".join(name for name in names if not name.startswith("_GLOBAL__N")) or symbol
    symbol = re.sub(r"^void |\(anonymous namespace\)::|<unnamed>::", "", symbol)
    name = re.match(r"[A-Za-z_][\w:]{0,119}", symbol)
    return name[0] if name else None
