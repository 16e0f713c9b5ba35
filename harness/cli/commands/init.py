"""`nightowl init`"""

import typer

from harness.cli.options import SETUP_PANEL, HomeOption, JsonOption, MatrixOption
from harness.cli.output import print_json, say


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SETUP_PANEL, epilog="Example: nightowl init && nightowl run")(init)


def init(matrix: MatrixOption = None, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Write a first matrix: small checks under real vLLM, for this host's CPU and GPU."""
    import os
    import shlex

    from harness.matrix import Lane, matrix_path
    from harness.matrix.checkup import examine
    from harness.matrix.starter import write_starter

    checkup = examine({"cpu": Lane(vendor="cpu")}, os.environ.get("NIGHTOWL_ENGINE"))
    written = write_starter(matrix_path(matrix), checkup.lane_to_add)
    if as_json:
        print_json({"written": written})
        return
    say(f"Wrote {' and '.join(map(str, written))}.")
    say("Next: nightowl run" + (f" --matrix {shlex.quote(str(matrix))}" if matrix else ""))
