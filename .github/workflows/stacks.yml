name: Stacks

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  part:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { part: xla, python: "3.11" }
          - { part: kernels, python: "3.12" }
          - { part: oldest, python: "3.10" }
          - { part: newest, python: "3.13" }
          - { part: arm, python: "3.12" }
          - { part: slurm, python: "3.12" }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install what the Arm part needs
        if: matrix.part == 'arm'
        run: |
          sudo apt-get update -qq
          "$CONDA/bin/conda" create --quiet --yes --prefix "$RUNNER_TEMP/tools" \
            --override-channels --channel conda-forge micromamba
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
      - run: bash .ci/stacks ${{ matrix.part }}
        if: matrix.part != 'slurm'
      - run: sudo apt-get update -qq && sudo env PATH="$PATH" bash .ci/stacks slurm
        if: matrix.part == 'slurm'
