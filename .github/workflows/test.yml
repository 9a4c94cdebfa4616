name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Install NIST's scoring tools, which the tests compare ours with
        run: sudo apt-get update -qq && sudo apt-get install -y -qq sctk
      - run: make test
        env:
          UV_TORCH_BACKEND: cpu # the runner has no GPU, and little disk space for CUDA
