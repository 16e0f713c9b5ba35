"""Many machines: the generated pipelines, and the steps that they run.

`buildkite` and `github` write the files. A build then goes through `planning`, `lane` or `hunts`
on each agent, and `gathering`; `build_plan` is what these hand each other.
"""
