"""The failures among some attempts: the evidence that every state and decision rests on."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Counts:
    """Judged attempts, and how many of them failed, or showed the fault that is being chased.

    An attempt that is no evidence (infra, exit 125, another signature) is in neither number.
    """

    attempts: int = 0
    failures: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.failures <= self.attempts:
            raise ValueError(f"{self.failures} failures in {self.attempts} attempts is impossible")

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.attempts + other.attempts, self.failures + other.failures)

    def plus(self, failed: bool) -> "Counts":
        """These counts after one more attempt."""
        return Counts(self.attempts + 1, self.failures + failed)
