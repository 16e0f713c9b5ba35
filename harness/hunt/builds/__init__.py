"""From a commit to a job that runs it: checkouts, builds and their cache.

Start at `commits.Builds`.
"""
