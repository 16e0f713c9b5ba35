"""`nightowl pipeline buildkite` and `github`, and what they share with a pipeline's steps."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import JsonOption, MatrixOption
from harness.cli.output import finish, print_json, say
from nightowl_base.errors import InputError
from nightowl_base.exits import Exit
from nightowl_base.streams import tell

if TYPE_CHECKING:
    from harness.fleet.files import ServiceName

# Steps keep their homes under ./nightowl-ci, where the pipeline's uploads look.
NoHome = Annotated[Path | None, typer.Option("--home", hidden=True)]
HuntFlag = Annotated[
    bool,
    typer.Option(
        "--hunt", help="Use the pipeline for hunts on demand, instead of the nightly one."
    ),
]
_Write = Annotated[bool, typer.Option("--write", help="Write all of this service's files.")]
_Check = Annotated[
    bool, typer.Option("--check", help="Exit 1 if the written files no longer match the matrix.")
]
_Out = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Write or check the files there.", show_default="ci/pipelines"
    ),
]


def generator(service: "ServiceName") -> Callable[..., None]:
    def generate(
        hunt: HuntFlag = False,
        write: _Write = False,
        check: _Check = False,
        out: _Out = None,
        matrix: MatrixOption = None,
        home: NoHome = None,
        as_json: JsonOption = False,
    ) -> None:
        from harness.fleet import files
        from harness.matrix import load_matrix
        from nightowl_base.textfile import write_atomically

        if write and check:
            raise InputError("give --write or --check, not both")
        loaded = load_matrix(matrix)
        folder = out or files.default_folder(loaded)
        generated = files.generate(loaded, service, folder)
        for warning in files.advice(loaded, service):
            warn(warning)
        paths = [folder / name for name in generated]
        if check:
            stale = files.stale(generated, folder)
            way_out = f"run `nightowl pipeline {service} --write`" + (
                f" with --out {out}" if out else ""
            )
            lines = [f"{path} is stale; {way_out}" for path in stale]
            answer_with({"stale": stale}, "\n".join(lines) or "The files are up to date.", as_json)
            finish(Exit.FAILED if stale else Exit.PASSED)
        if write or out:
            folder.mkdir(parents=True, exist_ok=True)
            for path in paths:
                write_atomically(path, generated[path.name])
            answer_with({"files": paths}, "\n".join(f"Wrote {path}" for path in paths), as_json)
        else:
            text = generated[f"{service}-{'hunt' if hunt else 'nightly'}.yml"]
            answer_with({"yaml": text}, text.rstrip("\n"), as_json)

    return generate


def answer_with(result: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        say(text)


def warn(warning: str) -> None:
    tell(f"warning: {warning}")
