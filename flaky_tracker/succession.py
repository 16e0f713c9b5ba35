"""A fault whose signature changed keeps its history.

A diagnosis lists, in `formerly`, what earlier rules would have signed the same log as. Stored
attempts are never rewritten: they are read under the signature of their heir.
"""

from collections.abc import Collection, Mapping, Sequence

from flaky_tracker.records import Diagnosis


def with_heirs(seen: Sequence[str], formerly: Mapping[str, Collection[str]]) -> list[str]:
    """Replace each signature in `seen`, oldest first, by the first later one that succeeds it.

    When one signature is split into several, only the first of them to show takes its history.
    The others are new faults. From then on, the old signature stands for itself again.
    """
    heirs: dict[str, tuple[int, str]] = {}
    for place, signature in enumerate(seen):
        for former in formerly.get(signature, ()):
            heirs.setdefault(former, (place, signature))

    def current(place: int, signature: str) -> str:
        while signature in heirs and place < heirs[signature][0]:
            place, signature = heirs[signature]
        return signature

    return [current(place, signature) for place, signature in enumerate(seen)]


def is_fault(faults: Sequence[Diagnosis | None], signature: str) -> list[bool]:
    """Whether each of `faults`, oldest first, is the one with this old or new signature."""
    formerly = {fault.signature: fault.formerly for fault in faults if fault and fault.formerly}
    heirs = with_heirs([fault.signature if fault else "" for fault in faults], formerly)
    return [
        fault is not None and (heir == signature or fault.answers_to(signature))
        for fault, heir in zip(faults, heirs, strict=True)
    ]
