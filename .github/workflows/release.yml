# Builds a wheel for each platform and the sdist, and tries each wheel where it was built.
# A tag such as v0.1.0 also attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the wheel and the sdist
        if: runner.os != 'Windows'
        run: make wheel
      - name: Build the wheel without make
        if: runner.os == 'Windows'
        run: python -m pip wheel --no-deps --wheel-dir dist .
      - name: Install the wheel, and run the main job outside the checkout
        run: |
          python -m pip install --only-binary :all: dist/*.whl
          cd "$RUNNER_TEMP"
          python "$GITHUB_WORKSPACE/.ci/main_job.py"
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.os }}
          path: ${{ matrix.os == 'ubuntu-24.04' && 'dist/*' || 'dist/*.whl' }}
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Check that the tag names the version that was built
        run: test -f "dist/robustcore-${GITHUB_REF_NAME#v}.tar.gz"
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
