# A night: plan, lanes and report.
# Generated from the matrix by `nightowl pipeline`. Do not edit.
steps:
  - label: Plan
    key: nightowl-plan
    agents:
      queue: cpu_queue_postmerge_us_east_1
    command: |
      rm -f nightowl-ci/reported
      alarm() {
        case $$1 in 0|75) return;; esac
        [ "$$1" != 3 ] || [ "$${BUILDKITE_RETRY_COUNT:-0}" -ge 2 ] || return 0
        [ -e nightowl-ci/reported ] || [ -z "$${NIGHTOWL_WEBHOOK_URL-}" ] || curl --silent --fail --max-time 8 --output /dev/null --header "Content-Type: application/json" --data "{\"text\": \"Nightowl: the night ended without a report, and nothing is known to work. $${BUILDKITE_BUILD_URL-}\"}" --url "$$NIGHTOWL_WEBHOOK_URL" || true
      }
      trap 'alarm $$?' EXIT
      trap 'exit 143' TERM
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
      nightowl-ci/tool/bin/nightowl pipeline plan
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
    env:
      NIGHTOWL_RESOLVED_COMMIT: ${NIGHTOWL_RESOLVED_COMMIT-}
  - label: l4 %N
    key: nightowl-lane-l4
    depends_on: nightowl-plan
    agents:
      queue: l4-k8s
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
        mkdir -p nightowl-ci/results/l4.setup/causes
        { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/l4.setup/causes/$$(date +%s)-$$$$.txt"
        exit 3
      }
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane l4 --shard="$$BUILDKITE_PARALLEL_JOB"
    parallelism: 2
    timeout_in_minutes: 240
    artifact_paths:
      - nightowl-ci/results/*/bundles/**/*
      - nightowl-ci/results/*/hunts/**/*
      - nightowl-ci/results/*/answers/**/*
      - nightowl-ci/results/*/causes/**/*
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
    plugins:
      - kubernetes:
          podSpec:
            containers:
              - name: container-0
                image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
                volumeMounts:
                  - name: shm
                    mountPath: /dev/shm
                  - name: host-0
                    mountPath: /root/.cache/huggingface
                    readOnly: false
                resources:
                  limits:
                    nvidia.com/gpu: 4
            volumes:
              - name: shm
                emptyDir:
                  medium: Memory
              - name: host-0
                hostPath:
                  path: /fsx/hf_cache
                  type: DirectoryOrCreate
          podSpecPatch:
            priorityClassName: ci
            serviceAccountName: buildkite-gpu-jobs
            nodeSelector:
              vllm.ci/gpu-pool: l4x4
            tolerations:
              - key: nvidia.com/gpu
                operator: Exists
                effect: NoSchedule
            containers:
              - name: container-0
                env:
                  - name: HF_HOME
                    value: /root/.cache/huggingface
                  - name: HF_TOKEN
                    valueFrom:
                      secretKeyRef:
                        name: hf-token-secret
                        key: token
                image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
                resources:
                  limits:
                    nvidia.com/gpu: 4
  - label: a100
    key: nightowl-lane-a100
    depends_on: nightowl-plan
    agents:
      queue: a100_queue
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
        mkdir -p nightowl-ci/results/a100.setup/causes
        { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/a100.setup/causes/$$(date +%s)-$$$$.txt"
        exit 3
      }
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane a100
    timeout_in_minutes: 240
    artifact_paths:
      - nightowl-ci/results/*/bundles/**/*
      - nightowl-ci/results/*/hunts/**/*
      - nightowl-ci/results/*/answers/**/*
      - nightowl-ci/results/*/causes/**/*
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
    plugins:
      - kubernetes:
          podSpec:
            containers:
              - name: container-0
                image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
                volumeMounts:
                  - name: shm
                    mountPath: /dev/shm
                  - name: host-0
                    mountPath: /root/.cache/huggingface
                    readOnly: false
                resources:
                  limits:
                    nvidia.com/gpu: 2
            volumes:
              - name: shm
                emptyDir:
                  medium: Memory
              - name: host-0
                hostPath:
                  path: /mnt/hf-cache
                  type: DirectoryOrCreate
          podSpecPatch:
            priorityClassName: ci
            nodeSelector:
              nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB
            containers:
              - name: container-0
                env:
                  - name: HF_HOME
                    value: /root/.cache/huggingface
                  - name: HF_TOKEN
                    valueFrom:
                      secretKeyRef:
                        name: hf-token-secret
                        key: token
                image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
                resources:
                  limits:
                    nvidia.com/gpu: 2
  - label: mi300
    key: nightowl-lane-mi300
    depends_on: nightowl-plan
    agents:
      queue: amd_mi300_2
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
        mkdir -p nightowl-ci/results/mi300.setup/causes
        { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/mi300.setup/causes/$$(date +%s)-$$$$.txt"
        exit 3
      }
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane mi300
    timeout_in_minutes: 240
    artifact_paths:
      - nightowl-ci/results/*/bundles/**/*
      - nightowl-ci/results/*/hunts/**/*
      - nightowl-ci/results/*/answers/**/*
      - nightowl-ci/results/*/causes/**/*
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
    plugins:
      - kubernetes:
          podSpec:
            containers:
              - name: container-0
                image: public.ecr.aws/q9t5s3a7/vllm-release-repo:rocm-${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
                volumeMounts:
                  - name: shm
                    mountPath: /dev/shm
                resources:
                  limits:
                    amd.com/gpu: 2
            volumes:
              - name: shm
                emptyDir:
                  medium: Memory
          podSpecPatch:
            containers:
              - name: container-0
                env:
                  - name: HF_HOME
                    value: /home/buildkite-agent/huggingface
                image: public.ecr.aws/q9t5s3a7/vllm-release-repo:rocm-${NIGHTOWL_RESOLVED_COMMIT?upload buildkite-start.yml instead}
                resources:
                  limits:
                    amd.com/gpu: 2
  - label: wsl-rocm
    key: nightowl-lane-wsl-rocm
    depends_on: nightowl-plan
    agents:
      queue: wsl-rocm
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
        mkdir -p nightowl-ci/results/wsl-rocm.setup/causes
        { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/wsl-rocm.setup/causes/$$(date +%s)-$$$$.txt"
        exit 3
      }
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane wsl-rocm
    timeout_in_minutes: 240
    artifact_paths:
      - nightowl-ci/results/*/bundles/**/*
      - nightowl-ci/results/*/hunts/**/*
      - nightowl-ci/results/*/answers/**/*
      - nightowl-ci/results/*/causes/**/*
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
  - label: cpu
    key: nightowl-lane-cpu
    depends_on: nightowl-plan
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
        mkdir -p nightowl-ci/results/cpu.setup/causes
        { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/cpu.setup/causes/$$(date +%s)-$$$$.txt"
        exit 3
      }
      exec nightowl-ci/tool/bin/nightowl pipeline lane --lane cpu
    timeout_in_minutes: 60
    artifact_paths:
      - nightowl-ci/results/*/bundles/**/*
      - nightowl-ci/results/*/hunts/**/*
      - nightowl-ci/results/*/answers/**/*
      - nightowl-ci/results/*/causes/**/*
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
  - label: Report
    key: nightowl-report
    agents:
      queue: cpu_queue_postmerge_us_east_1
    command: |
      rm -f nightowl-ci/reported
      alarm() {
        case $$1 in 0|75) return;; esac
        [ "$$1" != 125 ] || [ "$${BUILDKITE_RETRY_COUNT:-0}" -ge 2 ] || return 0
        [ -e nightowl-ci/reported ] || [ -z "$${NIGHTOWL_WEBHOOK_URL-}" ] || curl --silent --fail --max-time 8 --output /dev/null --header "Content-Type: application/json" --data "{\"text\": \"Nightowl: the night ended without a report, and nothing is known to work. $${BUILDKITE_BUILD_URL-}\"}" --url "$$NIGHTOWL_WEBHOOK_URL" || true
      }
      trap 'alarm $$?' EXIT
      trap 'exit 143' TERM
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
        exit 125
      }
      nightowl-ci/tool/bin/nightowl pipeline wait --minutes=200 || [ $$? != 4 ] || exit 75
      nightowl-ci/tool/bin/nightowl pipeline report
    timeout_in_minutes: 225
    retry:
      automatic:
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
        - exit_status: 75
          limit: 10
    depends_on: nightowl-plan
    priority: -1
