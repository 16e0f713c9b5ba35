"""Is this failure mine? A change's failures, judged against the tracked branch's history."""
