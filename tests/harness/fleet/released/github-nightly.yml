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
          fetch-depth: 0
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool nightowl
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet nightowl
          fi || exit 3
      - id: plan
        name: Plan
        env:
          NIGHTOWL_COMMIT: ${{ inputs.commit }}
        run: exec nightowl-ci/tool/bin/nightowl pipeline plan
      - uses: actions/upload-artifact@v4
        with:
          name: nightowl-plan
          path: nightowl-ci/plan
          overwrite: true
  nightowl-lane-cpu:
    needs: plan
    runs-on: ${{ fromJSON(vars.NIGHTOWL_RUNS_ON_CPU || '["ubuntu-latest"]') }}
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
          fetch-depth: 0
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool nightowl
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet nightowl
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
          fetch-depth: 0
      - name: Install Nightowl
        run: |
          rm -rf nightowl-ci/tool
          if command -v uv >/dev/null; then
            uv venv --quiet --python '>=3.11' nightowl-ci/tool &&
              uv pip install --quiet --python nightowl-ci/tool nightowl
          else
            python3 -m venv nightowl-ci/tool && nightowl-ci/tool/bin/pip install --quiet nightowl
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
