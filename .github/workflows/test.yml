name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Ubuntu's chromium is a snap, which cannot open the tests' files. The runner has Chrome.
      - run: sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq dataset-fashion-mnist
      - run: make test
        env:
          PIP_NO_CACHE_DIR: "1" # torch would else lie on the runner's small disk twice

  installed:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make installed
