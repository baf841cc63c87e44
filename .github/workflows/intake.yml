name: Result from an issue

on:
  issues:
    types: [opened, edited]

permissions: {}

concurrency:
  group: intake-${{ github.event.issue.number }}

jobs:
  intake:
    if: github.event.issue.state == 'open' && contains(github.event.issue.body, '### Result block')
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
      issues: write
      pull-requests: write
    env:
      ISSUE: ${{ github.event.issue.number }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install -r leaderboard/requirements.txt
      # The pasted text goes from file to file, never through a shell or an expression, in a step without a token.
      - name: Validate the pasted block
        id: validate
        run: |
          jq -r .issue.body "$GITHUB_EVENT_PATH" > "$RUNNER_TEMP/issue.txt"
          if python leaderboard/intake.py "$RUNNER_TEMP/issue.txt" > "$RUNNER_TEMP/answer.md"; then
            echo "accepted=true" >> "$GITHUB_OUTPUT"
          fi
      - name: Answer
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh issue comment "$ISSUE" --body-file "$RUNNER_TEMP/answer.md"
      - name: Open or update the pull request
        if: steps.validate.outputs.accepted == 'true'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          branch="result-$ISSUE"
          git switch -c "$branch"
          git add leaderboard/submissions
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit -m "Add the result from issue $ISSUE"
          gh auth setup-git
          git push --force origin "$branch"
          if [ -z "$(gh pr list --head "$branch" --json number --jq '.[].number')" ]; then
            gh pr create --head "$branch" --title "Add the result from issue $ISSUE" --body "Closes #$ISSUE."
          fi
