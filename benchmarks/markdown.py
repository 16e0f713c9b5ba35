"""Benchmark results as Markdown tables, printed row by row, since a row can take a minute."""

from nightowl_base.intervals import wilson_interval


def print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def share(count: int, total: int) -> str:
    """A share of the trials with its 95% interval: `96.5% (95.2-97.5)`."""
    low, high = wilson_interval(count, total)
    return f"{count / total:.1%} ({100 * low:.1f}-{100 * high:.1f})"
