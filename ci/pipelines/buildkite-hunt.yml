# A repro, bisect or compare, as the build's NIGHTOWL_HUNT_* variables say.
# Generated from the matrix by `nightowl pipeline`. Do not edit.
steps:
  - label: Plan
    key: nightowl-plan
    agents:
      queue: cpu_queue_postmerge_us_east_1
    command: |
      rm -rf nightowl-ci/tool nightowl-ci/uv && mkdir -p nightowl-ci
      (
        if ! command -v uv >/dev/null && ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; then
          python3 -m pip install --quiet --target nightowl-ci/uv uv==0.13.15 ||
            { python3 -m venv nightowl-ci/uv && nightowl-ci/uv/bin/pip install --quiet uv==0.13.15; } || exit
          PATH="$$PWD/nightowl-ci/uv/bin:$$PATH"
        fi
        if command -v uv >/dev/null; then
          uv venv --quiet --python '>=3.11' nightowl-ci/tool && add='uv pip install --quiet --python nightowl-ci/tool'
        else
          python3 -m venv nightowl-ci/tool && add='nightowl-ci/tool/bin/pip install --quiet'
        fi &&
          $$add . --no-deps && mkdir -p nightowl-ci/tool/share/nightowl && touch nightowl-ci/tool/share/nightowl/requirements.lock &&
          UV_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock PIP_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock $$add .
      ) 2>nightowl-ci/install.log || {
        cat nightowl-ci/install.log >&2
        exit 3
      }
      nightowl-ci/tool/bin/nightowl pipeline plan --hunt
    timeout_in_minutes: 30
    retry:
      automatic:
        - exit_status: 3
          limit: 2
        - exit_status: -1
          signal_reason: none
          limit: 2
        - exit_status: -7
          signal_reason: none
          limit: 2
        - exit_status: -10
          signal_reason: none
          limit: 2
        - exit_status: 128
          signal_reason: none
          limit: 2
        - exit_status: 125
          limit: 2
        - signal_reason: agent_stop
          limit: 2
        - signal_reason: agent_refused
          limit: 2
        - signal_reason: stack_error
          limit: 2
    artifact_paths:
      - nightowl-ci/plan/**/*
