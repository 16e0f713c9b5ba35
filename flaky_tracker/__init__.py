"""Remembers and judges: records, bundles, the index, diagnosis, states, imports, the report."""

import nightowl_base  # noqa: F401  (it makes the released import paths work)
