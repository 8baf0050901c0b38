# Fuzzes the latest release of each runtime. It fails on a new finding, and uploads the report.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      duration:
        description: How long to fuzz
        default: 1h

permissions:
  contents: read

jobs:
  campaign:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install the latest runtimes
        id: install
        run: >-
          pip install --no-cache-dir
          '.[torch,tensorflow,jax,keras-openvino,litert,tflite-micro,polygraphy,returnn]'
      - name: See which known bugs are fixed, or back
        run: seqfuzz replay --summary "$GITHUB_STEP_SUMMARY"
      - name: Fuzz
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: seqfuzz run --duration "$DURATION" --out nightly
        env:
          DURATION: ${{ inputs.duration || '1h' }}
      - name: List the new findings
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          {
            printf '## New findings\n\n'
            seqfuzz list --status new 2>&1 | sed 's/^/    /'
          } >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: nightly-report
          path: |
            nightly/
            corpus/
