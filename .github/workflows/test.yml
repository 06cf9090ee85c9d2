name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash # on Windows too
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt

      - name: Install torch without its 2.7 GB of CUDA libraries
        if: runner.os == 'Linux'
        run: python -m pip install --constraint constraints.txt torch --index-url https://download.pytorch.org/whl/cpu
      - name: Install
        run: python -m pip install --constraint constraints.txt --editable ".[train,dev,docs]"

      - name: Check the source and build the manual
        if: runner.os == 'Linux'
        run: |
          ruff check
          ruff format --check
          mypy
          lint-imports --no-cache
          sphinx-build --quiet --fail-on-warning docs docs/_build/html
          python tests/check_site.py

      # Tests that need torchrun on Linux, POSIX signals or flock skip themselves where those are missing.
      - name: Test
        run: |
          if [ "$RUNNER_OS" = Linux ]; then
            export SKYJO_BROWSER=google-chrome
          else
            unset CI # or the browser tests would fail, and not skip, where there is no Chromium
          fi
          pytest --numprocesses auto --maxprocesses 4 --dist worksteal
        env:
          NUMBA_BOUNDSCHECK: 1
          OMP_NUM_THREADS: 1
          PYTHONUTF8: 1 # tests read their own files without naming an encoding

      # This runs without PYTHONUTF8, as a user's program does.
      - name: Test the built wheel
        if: ${{ !cancelled() }}
        run: python tests/check_wheel.py --commands
