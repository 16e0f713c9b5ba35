"""The measurement that is kept with an attempt, for baselines and comparisons."""

import msgspec

from evals.gates.measurement import Measurement
from flaky_tracker.bundle import Bundle
from flaky_tracker.records import Attempt
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_bytes

LOG_NAME = "measurement"
MAX_BYTES = 512 * MIB


def read_measurement(attempt: Attempt, bundle: Bundle) -> Measurement | None:
    path = bundle.log_path(attempt, LOG_NAME)
    if path is None:
        return None
    try:
        return msgspec.json.decode(read_bytes(path, MAX_BYTES), type=Measurement)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"is not a measurement: {error}", path) from None
