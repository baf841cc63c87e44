"""`insights.validate`: judges result files by the leaderboard's rules."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from insights.catalogue.review import Review, already_in, review
from insights.catalogue.submissions import FOLDER
from insights.commands.validate.options import ValidateOptions
from insights.core import store
from insights.core.errors import UsageError
from insights.core.finding import Code, Finding, Judged, Outcome, outcome_of, worst_outcome
from insights.core.options import from_keywords

EMPTY_FOLDER = Code("empty-folder", "unjudged", "{folder} holds no .json file. Name a result, or a folder of them.")


@dataclass(frozen=True)
class Validation(Judged):
    """It is true if every folder held a file and every file is valid."""

    files: list[Review]
    codes: list[Finding]  # those that belong to no file

    @property
    def outcome(self) -> Outcome:
        return worst_outcome([outcome_of(self.codes), *(file.outcome for file in self.files)])

    def as_json(self) -> dict[str, object]:
        files = [file.as_json() for file in self.files]
        return {"valid": self.ok, "outcome": self.outcome, "codes": self.codes, "files": files}


def validate(*paths: str | os.PathLike[str], **options: Any) -> Validation:
    """Result files and folders of them, with the long flags as keywords. Raises UsageError."""
    return validate_with([Path(path) for path in paths], from_keywords(ValidateOptions, options))


def validate_with(paths: Sequence[Path], options: ValidateOptions) -> Validation:
    if not paths:
        raise UsageError("There is nothing to validate. Give result files, or folders of them.")
    files = store.find_files(paths, os.path.realpath)
    if options.against and not os.path.isdir(options.against):
        raise UsageError(f"--against {options.against} is not a folder. Name a folder of submissions.")
    seen = already_in(options.against or FOLDER, besides=files)
    empty = [EMPTY_FOLDER(folder=str(path)) for path in paths if path.is_dir() and not store.result_files(path)]
    return Validation([review(file, seen) for file in files], empty)
