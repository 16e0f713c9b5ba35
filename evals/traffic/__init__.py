"""Mixed traffic, judged without a baseline: generate a trace, play it, and judge it by rules."""
