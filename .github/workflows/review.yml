# Puts `dvc metrics diff` on each pull request, and fails if the committed metrics are stale. It needs no data.
name: Review metrics

on: pull_request

permissions:
  contents: read
  pull-requests: write # for the comment. A fork's token is read-only, and its table is in the job's summary

concurrency:
  group: review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # the merge commit, whose first parent is the base
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Install voxrepro without torch
        run: |
          grep -q '^[^#]' .github/voxrepro-source.txt || { echo "::error::Fill in .github/voxrepro-source.txt"; exit 1; }
          python -m pip install uv
          printf '%s\n' torch torchaudio transformers > "$RUNNER_TEMP/excludes.txt"
          uv pip install --system --excludes "$RUNNER_TEMP/excludes.txt" --requirements .github/voxrepro-source.txt
      - run: voxrepro review HEAD^1 --github
        env:
          GITHUB_TOKEN: ${{ github.token }}
