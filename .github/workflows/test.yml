name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python-version: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          python-version: ${{ matrix.python-version }}
      - run: make lint
      - run: CI='' make docs
      # A runner has no mirror of the real data. With CI empty, the tests that need one are skipped.
      - run: CI='' make test
