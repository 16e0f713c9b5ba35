"""`nightowl schema`"""

import typer

from harness.cli.options import SETUP_PANEL, HomeOption, JsonOption, MatrixOption
from harness.cli.output import print_json


def register(app: typer.Typer) -> None:
    example = "Example: nightowl schema > ci/matrix.schema.json"
    app.command(rich_help_panel=SETUP_PANEL, epilog=example)(schema)


def schema(
    matrix: MatrixOption = None, home: HomeOption = None, as_json: JsonOption = True
) -> None:
    """Print the matrix's JSON Schema, for editors."""
    from harness.matrix.json_schema import matrix_schema

    print_json(matrix_schema())
