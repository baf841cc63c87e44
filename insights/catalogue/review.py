"""Applies the leaderboard's rules to a whole file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from msgspec.structs import replace

from insights.catalogue import problems, rules
from insights.catalogue.duplicates import Seen
from insights.core import store
from insights.core.errors import UsageError
from insights.core.finding import Finding, Judged, Outcome, outcome_of
from insights.core.result import Result
from insights.result_file import Submission
from insights.workloads.labels import describe


@dataclass
class Review(Judged):
    """What the rules say of one file. It is true if the file is valid."""

    path: Path
    raw: bytes = field(default=b"", repr=False)
    run: Submission | None = field(default=None, repr=False)
    accepted: list[Result] = field(default_factory=list, repr=False)  # none unless the whole file is valid
    left_out: list[str] = field(default_factory=list)
    codes: list[Finding] = field(default_factory=list)

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.codes)

    def as_json(self) -> dict[str, object]:
        return {
            "file": str(self.path),
            "valid": self.ok,
            "outcome": self.outcome,
            "scores": [result.score for result in self.accepted if result.score],
            "rates": [result.rate for result in self.accepted],
            "problems": [{"rule": finding.code, "message": finding.message} for finding in self.codes],
            "codes": self.codes,
            "left_out": self.left_out,
        }


def review(path: Path, seen: Seen, now: datetime | None = None) -> Review:
    """A file that cannot be read is one more rejected file, so that it never stops the others."""
    try:
        return review_bytes(path, store.read_bytes(path), seen, name="It", now=now)
    except UsageError as error:
        return Review(path, codes=[problems.UNREADABLE(reason=str(error))])


def review_bytes(
    path: Path, raw: bytes, seen: Seen, drop_weak: bool = False, name: str = "", now: datetime | None = None
) -> Review:
    """Adds a valid file's results to `seen`. Raises UsageError if it is no result file.

    Beside valid results, one that needs a later release is left out, and with `drop_weak` one from poor conditions.
    """
    run, now = store.decode(raw, name or str(path), Submission), now or datetime.now(timezone.utc)
    codes, left_out = list(rules.file_problems(run, run.note, now)), list(run.unread)
    droppable = ("unjudged", "degraded") if drop_weak else ("unjudged",)
    accepted, dropped, own = [], [], Seen()
    for result in run.results:
        label = f"{describe(result)}, batch {result.batch or 'auto'}"
        if reason := rules.why_left_out(result):
            left_out.append(f"{label}: {reason}.")
            continue
        found = rules.result_problems(run, result, now)
        if first := own.first(result) or seen.first(result):
            found.append(problems.DUPLICATE(file=str(first)))
        own.add(result, path)
        if len(run.results) > 1:
            found = [replace(f, values=f.values | {"case": label}, message=f"{label}: {f.message}") for f in found]
        if not found:
            accepted.append(result)
        elif all(finding.severity in droppable for finding in found):
            dropped += found
        else:
            codes += found
    if accepted:
        left_out += [finding.message for finding in dropped]
    elif not codes:
        codes = dropped or [problems.EMPTY()]
    if codes:
        return Review(path, raw, run, [], left_out, codes)
    for result in accepted:
        seen.add(result, path)
    return Review(path, raw, run, accepted, left_out)


def already_in(folder: Path, besides: Iterable[Path] = ()) -> Seen:
    """The measurements that a folder of submissions holds."""
    skipped = {path.resolve() for path in besides}
    seen = Seen()
    for path in store.result_files(folder):
        if path.resolve() not in skipped:
            review(path, seen)
    return seen
