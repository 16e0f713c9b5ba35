"""Released names that Nightowl itself no longer uses, kept for the programs that do."""

from nightowl_base.counts import Counts


class Rate(Counts):
    """`Counts`, with the failures first."""

    __match_args__ = ("failures", "attempts")
    __hash__ = Counts.__hash__

    def __init__(self, failures: int, attempts: int) -> None:
        super().__init__(attempts, failures)

    def __eq__(self, other: object) -> bool:
        own = (self.attempts, self.failures)
        return isinstance(other, Counts) and own == (other.attempts, other.failures)
