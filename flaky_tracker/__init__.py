"""Remembers and judges: records, bundles, the index, diagnosis, states, imports, the report."""
