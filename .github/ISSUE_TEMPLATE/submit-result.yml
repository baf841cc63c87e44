name: Submit a result
description: Add your device to the leaderboard. It takes no fork.
title: "Leaderboard result"
body:
  - type: markdown
    attributes:
      value: |
        Measure, and see what becomes public:

        ```sh
        python main.py --suite leaderboard -o result.json
        python main.py submit result.json
        ```

        A workflow checks what you paste, answers here and opens the pull request. To try again, edit the issue.
  - type: textarea
    id: block
    attributes:
      label: Result block
      description: The block that `submit` printed, with its BEGIN and END lines.
      render: text
    validations:
      required: true
