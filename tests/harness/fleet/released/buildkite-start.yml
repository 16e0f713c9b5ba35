# Starts a night: resolves one commit, and uploads the nightly for it.
# Generated from the matrix by `nightowl pipeline`. Do not edit.
steps:
  - label: Resolve the engine's commit
    key: nightowl-start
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
      NIGHTOWL_RESOLVED_COMMIT=$$(nightowl-ci/tool/bin/nightowl pipeline commit)
      export NIGHTOWL_RESOLVED_COMMIT
      buildkite-agent pipeline upload ci/pipelines/buildkite-nightly.yml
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
