name: CI

on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes oclgrind
      - run: make test
      - run: make doc

  platforms:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04-arm, extras: "'.[all]' mpich" }
          - { os: macos-latest, extras: "'.[all]' mpich" }
          # jaxlib has no wheel for Intel Macs.
          - { os: macos-15-intel, extras: "'.[opencl,pytato,mpi]' mpich" }
          # islpy, which opencl and pytato need, and mpich have none for Windows.
          - { os: windows-latest, extras: "'.[jax]'" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    env:
      PIP_CONSTRAINT: constraints.txt
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --editable '.[cpu]' hypothesis pytest pytest-xdist scipy
      - run: python -m pytest --cpu-only -n auto
      - run: python -m pip install --editable '.[examples]'
      - run: python examples/kelvin_helmholtz.py --backend lazy-cpu
      - run: python -m pip install --editable ${{ matrix.extras }}
      - run: python -m arrayctx

  newest-jax:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make test-newest-jax
