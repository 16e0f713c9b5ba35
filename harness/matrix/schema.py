"""The shape of a matrix file. Each kind of check has its own keys, in `harness.checks`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from harness.checks.base import Check
from harness.engine.spec import EngineSpec
from harness.hardware.lanes import LaneHardware
from harness.matrix.ci_keys import CiKeys, LaneCi
from harness.matrix.hunt_keys import HuntKeys
from harness.matrix.slurm_keys import SlurmKeys
from nightowl_base.fields import Word

MAX_NAME_LENGTH = 200


def valid_name(name: str) -> str:
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"a name is 1 to {MAX_NAME_LENGTH} printable characters")
    if name.startswith("-"):
        raise ValueError("a name cannot begin with a dash, or it would be read as an option")
    if re.search(r"\[\d+/\d+\]$", name):
        raise ValueError("a name cannot end like [1/2], which is how repeats are shown")
    return name


Name = Annotated[Word, AfterValidator(valid_name)]


class Lane(LaneHardware):
    engine: EngineSpec | None = None
    ci: LaneCi = LaneCi()
    slurm: SlurmKeys | None = None


class MatrixFile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1]
    engine: EngineSpec = EngineSpec()
    hunt: HuntKeys | None = None
    ci: CiKeys = CiKeys()
    lanes: dict[Name, Lane] = Field(min_length=1)
    checks: dict[Name, dict[str, Any]] = Field(min_length=1)


@dataclass(frozen=True)
class Matrix:
    path: Path
    settings: MatrixFile
    checks: dict[str, Check]
    lines: dict[str, int]  # where each check begins
    warnings: list[str]

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent if self.checks else Path.cwd()

    @property
    def lanes(self) -> dict[str, Lane]:
        return self.settings.lanes

    def vendor_of(self, lane: str) -> str:
        return self.lanes[lane].vendor if lane in self.lanes else "cpu"

    def engine_of(self, check: Check, lane: str) -> EngineSpec:
        """The check's own, else its lane's, else the matrix's."""
        of_lane = self.lanes[lane].engine if lane in self.lanes else None
        return check.engine or of_lane or self.settings.engine
