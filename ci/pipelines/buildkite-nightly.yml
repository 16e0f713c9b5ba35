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
          uv pip install --quiet --python nightowl-ci/tool .
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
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
  - label: l4 %N
    key: nightowl-lane-l4
    depends_on: nightowl-plan
    agents:
      queue: gpu_4_queue
    command: |
      rm -rf nightowl-ci/tool
      if command -v uv >/dev/null; then
        uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
          uv pip install --quiet --python nightowl-ci/tool .
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
      fi || exit 3
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane l4 --shard="$$BUILDKITE_PARALLEL_JOB"
    parallelism: 2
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
    plugins:
      - docker#v5.15.0:
          image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
          entrypoint: ''
          shell:
            - /bin/sh
            - -e
            - -c
          ipc: host
          mount-buildkite-agent: true
          propagate-environment: true
          chown: true
          volumes:
            - /tmp/nightowl-locks:/tmp/nightowl-locks
          environment:
            - HF_TOKEN
          gpus: all
  - label: a100
    key: nightowl-lane-a100
    depends_on: nightowl-plan
    agents:
      queue: a100_queue
    command: |
      rm -rf nightowl-ci/tool
      if command -v uv >/dev/null; then
        uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
          uv pip install --quiet --python nightowl-ci/tool .
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
      fi || exit 3
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane a100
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
    plugins:
      - kubernetes:
          podSpec:
            containers:
              - name: container-0
                image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
                volumeMounts:
                  - name: shm
                    mountPath: /dev/shm
                resources:
                  limits:
                    nvidia.com/gpu: 2
            volumes:
              - name: shm
                emptyDir:
                  medium: Memory
  - label: mi300
    key: nightowl-lane-mi300
    depends_on: nightowl-plan
    agents:
      queue: amd_mi300_2
    command: |
      rm -rf nightowl-ci/tool
      if command -v uv >/dev/null; then
        uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
          uv pip install --quiet --python nightowl-ci/tool .
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
      fi || exit 3
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane mi300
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
    plugins:
      - docker#v5.15.0:
          image: rocm/vllm-ci:${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
          entrypoint: ''
          shell:
            - /bin/sh
            - -e
            - -c
          ipc: host
          mount-buildkite-agent: true
          propagate-environment: true
          chown: true
          volumes:
            - /tmp/nightowl-locks:/tmp/nightowl-locks
          environment:
            - HF_TOKEN
          devices:
            - /dev/kfd
            - /dev/dri
  - label: wsl-rocm
    key: nightowl-lane-wsl-rocm
    depends_on: nightowl-plan
    agents:
      queue: wsl-rocm
    command: |
      rm -rf nightowl-ci/tool
      if command -v uv >/dev/null; then
        uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
          uv pip install --quiet --python nightowl-ci/tool .
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
      fi || exit 3
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane wsl-rocm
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
  - label: cpu
    key: nightowl-lane-cpu
    depends_on: nightowl-plan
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
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane cpu
    timeout_in_minutes: 60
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
          uv pip install --quiet --python nightowl-ci/tool .
      else
        python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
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
