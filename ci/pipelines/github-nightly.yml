# A night: plan, lanes and report. It belongs in .github/workflows/.
# Generated from the matrix by `nightowl pipeline`. Do not edit.
name: Nightowl nightly
'on':
  schedule:
    - cron: 17 2 * * *
  workflow_dispatch:
    inputs:
      commit:
        description: The engine's commit; without one, the newest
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
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: true
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool .
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
          fi || exit 3
      - id: plan
        name: Plan
        env:
          NIGHTOWL_COMMIT: ${{ inputs.commit }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline plan
      - uses: actions/upload-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
          overwrite: true
  nightowl-lane-l4:
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_L4 || '["self-hosted", "l4"]') }}
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        shard:
          - 0
          - 1
    container:
      image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:${{ needs.plan.outputs.commit }}
      options: --ipc host --gpus all
      volumes:
        - /tmp/nightowl-locks:/tmp/nightowl-locks
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool .
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
          fi || exit 3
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
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_A100 || '["self-hosted", "a100"]') }}
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        shard:
          - 0
    container:
      image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:${{ needs.plan.outputs.commit }}
      options: --ipc host --gpus all
      volumes:
        - /tmp/nightowl-locks:/tmp/nightowl-locks
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool .
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
          fi || exit 3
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
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_MI300 || '["self-hosted", "mi300"]') }}
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        shard:
          - 0
    container:
      image: rocm/vllm-ci:${{ needs.plan.outputs.commit }}
      options: --ipc host --device /dev/kfd --device /dev/dri
      volumes:
        - /tmp/nightowl-locks:/tmp/nightowl-locks
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool .
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
          fi || exit 3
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
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool .
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
          fi || exit 3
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
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool .
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
          fi || exit 3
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
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: true
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool .
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet .
          fi || exit 3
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
      - uses: actions/download-artifact@v4
        with:
          pattern: nightowl-results-*
          path: nightowl-ci/results
          merge-multiple: true
      - name: Report
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          NIGHTOWL_WEBHOOK_URL: ${{ secrets.NIGHTOWL_WEBHOOK_URL }}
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
