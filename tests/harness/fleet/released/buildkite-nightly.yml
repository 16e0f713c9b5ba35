# A night: plan, lanes and report.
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
          uv pip install --quiet --python nightowl-ci/tool nightowl
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet nightowl
      fi || exit 3
      exec nightowl-ci/tool/bin/nightowl pipeline plan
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
    env:
      NIGHTOWL_RESOLVED_COMMIT: ${NIGHTOWL_RESOLVED_COMMIT-}
  - label: cpu
    key: nightowl-lane-cpu
    depends_on: nightowl-plan
    agents:
      queue: default
    command: |
      rm -rf nightowl-ci/tool
      if command -v uv >/dev/null; then
        uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
          uv pip install --quiet --python nightowl-ci/tool nightowl
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet nightowl
      fi || exit 3
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane cpu
    timeout_in_minutes: 240
    artifact_paths:
      - nightowl-ci/results/*/bundles/**/*
      - nightowl-ci/results/*/hunts/**/*
      - nightowl-ci/results/*/answers/**/*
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
  - label: Report
    key: nightowl-report
    agents:
      queue: default
    command: |
      rm -rf nightowl-ci/tool
      if command -v uv >/dev/null; then
        uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
          uv pip install --quiet --python nightowl-ci/tool nightowl
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet nightowl
      fi || exit 3
      nightowl-ci/tool/bin/nightowl pipeline wait || true
      exec nightowl-ci/tool/bin/nightowl pipeline report
    timeout_in_minutes: 355
    retry:
      automatic:
        - exit_status: -1
          signal_reason: none
          limit: 2
        - signal_reason: agent_stop
          limit: 2
    depends_on: nightowl-plan
    priority: -1
    artifact_paths:
      - nightowl-ci/report/**/*
