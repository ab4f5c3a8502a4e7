# What scripts/release does, natively on each system, with the tests that need no other package.
name: wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: python -m pip install 'maturin>=1.9.4,<2' 'ziglang==0.14.1'
      - run: maturin build --out dist ${{ runner.os == 'Linux' && '--zig --compatibility manylinux_2_28' || '' }}
      - run: maturin sdist --out dist
        if: matrix.os == 'ubuntu-24.04'
      - run: python -m pip install dist/*.whl && python -m frit check && python scripts/try_wheel.py
      - run: cargo test --locked
      - uses: actions/upload-artifact@v4
        with:
          name: frit-${{ matrix.os }}
          path: dist
