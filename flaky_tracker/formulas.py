"""Keep a spreadsheet from running a cell as a formula, in a way that an import can undo."""

import re

# Cells that already begin with the guard get another, so that taking one off is always right.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r\n])")


def guard(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
