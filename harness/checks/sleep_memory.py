"""Whether a sleeping engine has kept its weights, which fit into what the ballast leaves over."""

import re

_GIB = r"(\d+(?:\.\d+)?) GiB"
_WEIGHTS = re.compile(rf"Model loading took {_GIB}")
_CACHE = re.compile(rf"Available KV cache memory: {_GIB}")
_FREED = re.compile(rf"Sleep mode freed {_GIB}")


def kept_weights(log: str, held_gib: float) -> str | None:
    """The evidence in vLLM's log, if its last sleep freed the cache and little else.

    `held_gib` is what was measured to be in use meanwhile, on the fullest device.
    """
    found = [
        [float(size) for size in pattern.findall(log)] for pattern in (_WEIGHTS, _CACHE, _FREED)
    ]
    if not all(found):
        return None
    weights, cache, freed = min(found[0]), min(found[1]), found[2][-1]
    # Having freed much less than the cache, it never took all of it, and the sum says nothing.
    if held_gib < weights or not 0.9 * cache <= freed < cache + weights / 2:
        return None
    return (
        f"its log says that it freed {freed:g} GiB, of {cache:g} GiB of cache and "
        f"{weights:g} GiB of weights"
    )
