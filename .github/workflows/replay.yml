# Replays the corpus on the versions in constraints.txt, and fails on untriaged entries.
name: replay

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: replay-${{ github.ref }}
  cancel-in-progress: true

jobs:
  replay:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The last one is python3. The first is for Caffe2 and pytorch-to-returnn.
          python-version: |
            3.8
            3.11
      - name: Install the pinned runtimes
        run: make setup legacy devices EMULATE=1
        env:
          PIP_NO_CACHE_DIR: "1"
      - name: Replay
        run: >-
          .venv/bin/seqfuzz replay --emulate --require --strict
          --junit replay.xml --summary "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: replay-junit
          path: replay.xml
