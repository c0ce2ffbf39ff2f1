name: CI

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
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - name: Keep the tests' tokenizer files and models
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/tokkit-tests
            ~/.cache/huggingface
          key: assets-${{ hashFiles('tests/support/*.py') }}
      - name: Run the make targets that .ci/run lists
        run: .ci/run
