"""The home folder: where bundles, hunts, the index and the report live."""

from dataclasses import dataclass
from pathlib import Path

from flaky_tracker.bundle import Bundle
from nightowl_base.advice import default_home


@dataclass(frozen=True)
class Home:
    folder: Path

    @classmethod
    def locate(cls, given: Path | None = None) -> "Home":
        """`--home`, else `NIGHTOWL_HOME`, else `./.nightowl`."""
        return cls(given.expanduser().absolute() if given else default_home())

    def create(self) -> None:
        if not self.folder.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            # The default home lies in the user's working tree, which git must not see changed.
            (self.folder / ".gitignore").write_text("*\n")

    @property
    def bundles_folder(self) -> Path:
        return self.folder / "bundles"

    @property
    def hunts_folder(self) -> Path:
        return self.folder / "hunts"

    @property
    def report_folder(self) -> Path:
        return self.folder / "report"

    @property
    def index_path(self) -> Path:
        return self.folder / "index.sqlite"

    def bundle(self, bundle_id: str) -> Bundle:
        return Bundle(self.bundles_folder / bundle_id)

    def bundles(self) -> list[Bundle]:
        """Oldest first. A folder whose name begins with a dot is still being written."""
        plans = self.bundles_folder.glob("[!.]*/plan.json")
        return [Bundle(plan.parent) for plan in sorted(plans)]
