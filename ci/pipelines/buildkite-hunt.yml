# A repro, bisect or compare, as the build's NIGHTOWL_HUNT_* variables say.
# Generated from the matrix by `nightowl pipeline`. Do not edit.
steps:
  - label: Plan
    key: nightowl-plan
    agents:
      queue: default
    command: |
      rm -rf nightowl-ci/tool
      if command -v uv >/dev/null; then
        uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
          uv pip install --quiet --python nightowl-ci/tool .
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
      fi || exit 3
      exec nightowl-ci/tool/bin/nightowl pipeline plan --hunt
    timeout_in_minutes: 30
    retry:
      automatic:
        - exit_status: 3
          limit: 2
        - exit_status: 125
          limit: 2
        - exit_status: -1
          signal_reason: none
          limit: 2
        - signal_reason: agent_stop
          limit: 2
    artifact_paths:
      - nightowl-ci/plan/**/*
