"""Tell the history's commands what the matrix can run, so that they offer nothing else."""

from pathlib import Path

from flaky_tracker.states.offers import Workplace
from harness.hardware.lanes import cpu_lane
from harness.matrix.load import load_matrix_if_any, matrix_path
from harness.matrix.schema import Matrix
from nightowl_base.advice import home_option
from nightowl_base.errors import InputError
from nightowl_base.wording import short_path


def workplace_of(matrix: Matrix, home: Path | None) -> Workplace:
    """Without `home`, the commands leave the choice of a home to whoever runs them."""
    keys, usual = matrix.settings.hunt, cpu_lane(matrix.lanes)
    checks = {
        lane: {name for name, c in matrix.checks.items() if lane in c.lanes and not c.skip}
        for lane in (matrix.lanes if matrix.checks else ())
    }
    return Workplace(
        checks,
        place_options(matrix.path if matrix.checks else None, home),
        matrix.folder / Path(keys.repo).expanduser() if keys else None,
        {lane for lane in checks if matrix.vendor_of(lane) == "cpu" and lane != usual},
    )


def workplace_at(path: Path | None, home: Path | None) -> Workplace:
    """A history can be read without a sound matrix, which then runs nothing."""
    try:
        return workplace_of(load_matrix_if_any(path), home)
    except InputError:
        return Workplace({}, place_options(None, home))


def place_options(matrix: Path | None, home: Path | None) -> list[str]:
    """Give `--matrix` and `--home`, each only where the default would be another."""
    options = home_option(home) if home else []
    if matrix and matrix.absolute() != matrix_path(None).absolute():
        return ["--matrix", short_path(matrix.absolute()), *options]
    return options
