name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the upgrade test builds earlier releases
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  demo:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make demo
      - run: .venv/bin/pytest tests/shared/test_wakeup.py tests/writers/targets/test_keepalive.py tests/writers/targets/test_kernels.py

  wheels:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: pypa/cibuildwheel@v2.23
        env:
          CIBW_BUILD: cp311-manylinux_x86_64 cp312-manylinux_x86_64 cp313-manylinux_x86_64
          CIBW_MANYLINUX_X86_64_IMAGE: manylinux_2_28
          CIBW_TEST_COMMAND: tailrace schema
      - run: pipx run build --sdist --outdir wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: wheelhouse/*

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag tailrace .
      - run: docker run --rm --read-only tailrace --help
      - run: docker build --tag drivers --build-arg EXTRAS=oracle,sqlserver --build-arg ACCEPT_EULA=Y .
      - run: docker run --rm --entrypoint python drivers -c 'import oracledb, pyodbc; assert pyodbc.drivers()'
