"""A run: plan the jobs of one lane, run them under pytest, and give the verdict."""
