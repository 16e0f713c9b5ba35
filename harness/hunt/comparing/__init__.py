"""`compare`: two commits in turn, and one table of what changed between them."""
