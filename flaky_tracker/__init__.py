"""Remembers and judges: records, bundles, the index, diagnosis, states, imports, the report."""

from nightowl_base.namesakes import shared_path

__path__ = shared_path(__name__)
