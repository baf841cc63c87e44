name: Submissions

on:
  pull_request:
    paths: ["leaderboard/submissions/**"]

permissions:
  contents: read

jobs:
  validate:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      # The rules come from the target branch, so a pull request cannot loosen them for its own files.
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: rules
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          path: proposed
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install what validation needs, which is not torch
        run: python -m pip install -r rules/leaderboard/requirements.txt
      - name: Validate the added and changed files
        working-directory: proposed
        shell: bash
        run: |
          git diff -z --name-only --no-renames --diff-filter=d HEAD^ HEAD \
            -- leaderboard/submissions ':!leaderboard/submissions/.gitkeep' > "$RUNNER_TEMP/changed"
          mapfile -d '' files < "$RUNNER_TEMP/changed"
          if [ "${#files[@]}" -eq 0 ]; then exit 0; fi
          status=0
          python ../rules/main.py validate "${files[@]}" -o "$RUNNER_TEMP/verdicts.md" || status=$?
          cat "$RUNNER_TEMP/verdicts.md" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
