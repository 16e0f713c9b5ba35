# A repro, bisect or compare on demand. It belongs in .github/workflows/.
# Generated from the matrix by `nightowl pipeline`. Do not edit.
name: Nightowl hunt
'on':
  workflow_dispatch:
    inputs:
      kind:
        description: The hunt
        type: choice
        options:
          - repro
          - bisect
          - compare
        required: true
      check:
        description: The check; a compare without one runs each lane's own
        type: string
      lanes:
        description: Lanes, separated by commas; without any, all of the check's
        type: string
      commit:
        description: The commit to repro, the bad one, or the one after; without one, the newest
        type: string
      before:
        description: The good commit of a bisect, or the one before in a compare
        type: string
      runs:
        description: The attempts of a repro, or the budget of a bisect or compare
        type: string
permissions:
  contents: read
jobs:
  plan:
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON || '["ubuntu-latest"]') }}
    timeout-minutes: 30
    outputs:
      commit: ${{ steps.plan.outputs.commit }}
      lanes: ${{ steps.plan.outputs.lanes }}
      merged: ${{ steps.plan.outputs.merged }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: true
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool nightowl-ci/uv && mkdir -p nightowl-ci
          (
            if ! command -v uv >/dev/null && ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; then
              python3 -m pip install --quiet --target nightowl-ci/uv uv==0.13.15 ||
                { python3 -m venv nightowl-ci/uv && nightowl-ci/uv/bin/pip install --quiet uv==0.13.15; } || exit
              PATH="$PWD/nightowl-ci/uv/bin:$PATH"
            fi
            if command -v uv >/dev/null; then
              uv venv --quiet --python '>=3.11' nightowl-ci/tool && add='uv pip install --quiet --python nightowl-ci/tool'
            else
              python3 -m venv nightowl-ci/tool && add='nightowl-ci/tool/bin/pip install --quiet'
            fi &&
              $add . --no-deps && mkdir -p nightowl-ci/tool/share/nightowl && touch nightowl-ci/tool/share/nightowl/requirements.lock &&
              UV_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock PIP_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock $add .
          ) 2>nightowl-ci/install.log || {
            cat nightowl-ci/install.log >&2
            exit 3
          }
      - id: plan
        name: Plan
        env:
          NIGHTOWL_HUNT_KIND: ${{ inputs.kind }}
          NIGHTOWL_HUNT_CHECK: ${{ inputs.check }}
          NIGHTOWL_HUNT_LANES: ${{ inputs.lanes }}
          NIGHTOWL_HUNT_COMMIT: ${{ inputs.commit }}
          NIGHTOWL_HUNT_BEFORE: ${{ inputs.before }}
          NIGHTOWL_HUNT_RUNS: ${{ inputs.runs }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline plan --hunt
      - uses: actions/upload-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
          overwrite: true
  nightowl-lane-l4:
    if: contains(fromJSON(needs.plan.outputs.lanes), 'l4')
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_L4 || '["self-hosted", "l4"]') }}
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        shard:
          - 0
    container:
      image: ${{ needs.plan.outputs.merged == 'true' && format('public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:{0}', needs.plan.outputs.commit) || format('public.ecr.aws/q9t5s3a7/vllm-ci-test-repo:{0}', needs.plan.outputs.commit) }}
      options: --ipc host --gpus all
      volumes:
        - /tmp/nightowl-locks:/tmp/nightowl-locks
        - /fsx/hf_cache:/root/.cache/huggingface
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool nightowl-ci/uv && mkdir -p nightowl-ci
          (
            if ! command -v uv >/dev/null && ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; then
              python3 -m pip install --quiet --target nightowl-ci/uv uv==0.13.15 ||
                { python3 -m venv nightowl-ci/uv && nightowl-ci/uv/bin/pip install --quiet uv==0.13.15; } || exit
              PATH="$PWD/nightowl-ci/uv/bin:$PATH"
            fi
            if command -v uv >/dev/null; then
              uv venv --quiet --python '>=3.11' nightowl-ci/tool && add='uv pip install --quiet --python nightowl-ci/tool'
            else
              python3 -m venv nightowl-ci/tool && add='nightowl-ci/tool/bin/pip install --quiet'
            fi &&
              $add . --no-deps && mkdir -p nightowl-ci/tool/share/nightowl && touch nightowl-ci/tool/share/nightowl/requirements.lock &&
              UV_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock PIP_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock $add .
          ) 2>nightowl-ci/install.log || {
            cat nightowl-ci/install.log >&2
            mkdir -p nightowl-ci/results/l4.setup/causes
            { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/l4.setup/causes/$(date +%s)-$$.txt"
            exit 3
          }
      - uses: actions/download-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
      - uses: actions/download-artifact@v4
        with:
          pattern: nightowl-results-l4.${{ matrix.shard }}.*
          path: nightowl-ci/earlier
      - name: Run
        env:
          SHARD: ${{ matrix.shard }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline lane --lane l4 --shard="$SHARD"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightowl-results-l4.${{ matrix.shard }}.${{ github.run_attempt }}
          path: |
            nightowl-ci/results
            !nightowl-ci/results/*/index.sqlite*
  nightowl-lane-a100:
    if: contains(fromJSON(needs.plan.outputs.lanes), 'a100')
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_A100 || '["self-hosted", "a100"]') }}
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        shard:
          - 0
    container:
      image: ${{ needs.plan.outputs.merged == 'true' && format('public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:{0}', needs.plan.outputs.commit) || format('public.ecr.aws/q9t5s3a7/vllm-ci-test-repo:{0}', needs.plan.outputs.commit) }}
      options: --ipc host --gpus all
      volumes:
        - /tmp/nightowl-locks:/tmp/nightowl-locks
        - /mnt/hf-cache:/root/.cache/huggingface
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool nightowl-ci/uv && mkdir -p nightowl-ci
          (
            if ! command -v uv >/dev/null && ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; then
              python3 -m pip install --quiet --target nightowl-ci/uv uv==0.13.15 ||
                { python3 -m venv nightowl-ci/uv && nightowl-ci/uv/bin/pip install --quiet uv==0.13.15; } || exit
              PATH="$PWD/nightowl-ci/uv/bin:$PATH"
            fi
            if command -v uv >/dev/null; then
              uv venv --quiet --python '>=3.11' nightowl-ci/tool && add='uv pip install --quiet --python nightowl-ci/tool'
            else
              python3 -m venv nightowl-ci/tool && add='nightowl-ci/tool/bin/pip install --quiet'
            fi &&
              $add . --no-deps && mkdir -p nightowl-ci/tool/share/nightowl && touch nightowl-ci/tool/share/nightowl/requirements.lock &&
              UV_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock PIP_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock $add .
          ) 2>nightowl-ci/install.log || {
            cat nightowl-ci/install.log >&2
            mkdir -p nightowl-ci/results/a100.setup/causes
            { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/a100.setup/causes/$(date +%s)-$$.txt"
            exit 3
          }
      - uses: actions/download-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
      - uses: actions/download-artifact@v4
        with:
          pattern: nightowl-results-a100.${{ matrix.shard }}.*
          path: nightowl-ci/earlier
      - name: Run
        env:
          SHARD: ${{ matrix.shard }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline lane --lane a100 --shard="$SHARD"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightowl-results-a100.${{ matrix.shard }}.${{ github.run_attempt }}
          path: |
            nightowl-ci/results
            !nightowl-ci/results/*/index.sqlite*
  nightowl-lane-mi300:
    if: contains(fromJSON(needs.plan.outputs.lanes), 'mi300')
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_MI300 || '["self-hosted", "mi300"]') }}
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        shard:
          - 0
    container:
      image: public.ecr.aws/q9t5s3a7/vllm-release-repo:rocm-${{ needs.plan.outputs.commit }}
      options: --ipc host --device /dev/kfd --device /dev/dri
      volumes:
        - /tmp/nightowl-locks:/tmp/nightowl-locks
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool nightowl-ci/uv && mkdir -p nightowl-ci
          (
            if ! command -v uv >/dev/null && ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; then
              python3 -m pip install --quiet --target nightowl-ci/uv uv==0.13.15 ||
                { python3 -m venv nightowl-ci/uv && nightowl-ci/uv/bin/pip install --quiet uv==0.13.15; } || exit
              PATH="$PWD/nightowl-ci/uv/bin:$PATH"
            fi
            if command -v uv >/dev/null; then
              uv venv --quiet --python '>=3.11' nightowl-ci/tool && add='uv pip install --quiet --python nightowl-ci/tool'
            else
              python3 -m venv nightowl-ci/tool && add='nightowl-ci/tool/bin/pip install --quiet'
            fi &&
              $add . --no-deps && mkdir -p nightowl-ci/tool/share/nightowl && touch nightowl-ci/tool/share/nightowl/requirements.lock &&
              UV_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock PIP_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock $add .
          ) 2>nightowl-ci/install.log || {
            cat nightowl-ci/install.log >&2
            mkdir -p nightowl-ci/results/mi300.setup/causes
            { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/mi300.setup/causes/$(date +%s)-$$.txt"
            exit 3
          }
      - uses: actions/download-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
      - uses: actions/download-artifact@v4
        with:
          pattern: nightowl-results-mi300.${{ matrix.shard }}.*
          path: nightowl-ci/earlier
      - name: Run
        env:
          SHARD: ${{ matrix.shard }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline lane --lane mi300 --shard="$SHARD"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightowl-results-mi300.${{ matrix.shard }}.${{ github.run_attempt }}
          path: |
            nightowl-ci/results
            !nightowl-ci/results/*/index.sqlite*
  nightowl-lane-wsl-rocm:
    if: contains(fromJSON(needs.plan.outputs.lanes), 'wsl-rocm')
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_WSL_ROCM || '["self-hosted", "wsl-rocm"]') }}
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        shard:
          - 0
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool nightowl-ci/uv && mkdir -p nightowl-ci
          (
            if ! command -v uv >/dev/null && ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; then
              python3 -m pip install --quiet --target nightowl-ci/uv uv==0.13.15 ||
                { python3 -m venv nightowl-ci/uv && nightowl-ci/uv/bin/pip install --quiet uv==0.13.15; } || exit
              PATH="$PWD/nightowl-ci/uv/bin:$PATH"
            fi
            if command -v uv >/dev/null; then
              uv venv --quiet --python '>=3.11' nightowl-ci/tool && add='uv pip install --quiet --python nightowl-ci/tool'
            else
              python3 -m venv nightowl-ci/tool && add='nightowl-ci/tool/bin/pip install --quiet'
            fi &&
              $add . --no-deps && mkdir -p nightowl-ci/tool/share/nightowl && touch nightowl-ci/tool/share/nightowl/requirements.lock &&
              UV_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock PIP_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock $add .
          ) 2>nightowl-ci/install.log || {
            cat nightowl-ci/install.log >&2
            mkdir -p nightowl-ci/results/wsl-rocm.setup/causes
            { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/wsl-rocm.setup/causes/$(date +%s)-$$.txt"
            exit 3
          }
      - uses: actions/download-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
      - uses: actions/download-artifact@v4
        with:
          pattern: nightowl-results-wsl-rocm.${{ matrix.shard }}.*
          path: nightowl-ci/earlier
      - name: Run
        env:
          SHARD: ${{ matrix.shard }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline lane --lane wsl-rocm --shard="$SHARD"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightowl-results-wsl-rocm.${{ matrix.shard }}.${{ github.run_attempt }}
          path: |
            nightowl-ci/results
            !nightowl-ci/results/*/index.sqlite*
  nightowl-lane-cpu:
    if: contains(fromJSON(needs.plan.outputs.lanes), 'cpu')
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_CPU || '["ubuntu-latest"]') }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard:
          - 0
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool nightowl-ci/uv && mkdir -p nightowl-ci
          (
            if ! command -v uv >/dev/null && ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; then
              python3 -m pip install --quiet --target nightowl-ci/uv uv==0.13.15 ||
                { python3 -m venv nightowl-ci/uv && nightowl-ci/uv/bin/pip install --quiet uv==0.13.15; } || exit
              PATH="$PWD/nightowl-ci/uv/bin:$PATH"
            fi
            if command -v uv >/dev/null; then
              uv venv --quiet --python '>=3.11' nightowl-ci/tool && add='uv pip install --quiet --python nightowl-ci/tool'
            else
              python3 -m venv nightowl-ci/tool && add='nightowl-ci/tool/bin/pip install --quiet'
            fi &&
              $add . --no-deps && mkdir -p nightowl-ci/tool/share/nightowl && touch nightowl-ci/tool/share/nightowl/requirements.lock &&
              UV_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock PIP_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock $add .
          ) 2>nightowl-ci/install.log || {
            cat nightowl-ci/install.log >&2
            mkdir -p nightowl-ci/results/cpu.setup/causes
            { echo "Nightowl could not be installed:"; tail -n 3 nightowl-ci/install.log; } >"nightowl-ci/results/cpu.setup/causes/$(date +%s)-$$.txt"
            exit 3
          }
      - uses: actions/download-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
      - uses: actions/download-artifact@v4
        with:
          pattern: nightowl-results-cpu.${{ matrix.shard }}.*
          path: nightowl-ci/earlier
      - name: Run
        env:
          SHARD: ${{ matrix.shard }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline lane --lane cpu --shard="$SHARD"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightowl-results-cpu.${{ matrix.shard }}.${{ github.run_attempt }}
          path: |
            nightowl-ci/results
            !nightowl-ci/results/*/index.sqlite*
  report:
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON || '["ubuntu-latest"]') }}
    timeout-minutes: 355
    permissions:
      contents: write
      actions: write
    outputs:
      reported: ${{ steps.report.outputs.reported }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: true
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool nightowl-ci/uv && mkdir -p nightowl-ci
          (
            if ! command -v uv >/dev/null && ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; then
              python3 -m pip install --quiet --target nightowl-ci/uv uv==0.13.15 ||
                { python3 -m venv nightowl-ci/uv && nightowl-ci/uv/bin/pip install --quiet uv==0.13.15; } || exit
              PATH="$PWD/nightowl-ci/uv/bin:$PATH"
            fi
            if command -v uv >/dev/null; then
              uv venv --quiet --python '>=3.11' nightowl-ci/tool && add='uv pip install --quiet --python nightowl-ci/tool'
            else
              python3 -m venv nightowl-ci/tool && add='nightowl-ci/tool/bin/pip install --quiet'
            fi &&
              $add . --no-deps && mkdir -p nightowl-ci/tool/share/nightowl && touch nightowl-ci/tool/share/nightowl/requirements.lock &&
              UV_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock PIP_CONSTRAINT=nightowl-ci/tool/share/nightowl/requirements.lock $add .
          ) 2>nightowl-ci/install.log || {
            cat nightowl-ci/install.log >&2
            exit 3
          }
      - uses: actions/download-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
      - id: wait
        continue-on-error: true
        name: Wait
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline wait
      - id: results
        if: always()
        continue-on-error: true
        uses: actions/download-artifact@v4
        with:
          pattern: nightowl-results-*
          path: nightowl-ci/results
          merge-multiple: true
      - id: report
        if: always()
        name: Report
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          NIGHTOWL_WEBHOOK_URL: ${{ secrets.NIGHTOWL_WEBHOOK_URL }}
          NIGHTOWL_RESULTS_DOWNLOAD: ${{ steps.results.outcome }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline report
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightowl-report
          path: nightowl-ci/report
          overwrite: true
          if-no-files-found: ignore
      - if: always() && steps.wait.outputs.unfinished == 'true'
        name: Cancel the lanes that never came
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline cancel
