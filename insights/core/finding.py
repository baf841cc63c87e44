"""Findings: what a judge or a run noticed, as data. Logic reads the code and the values, and people the message."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

# From the worst. The first two fail a judgement, the third leaves it open, and the last two do not bear on it.
Severity = Literal["faulty", "degraded", "unjudged", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("faulty", "degraded", "unjudged", "warning", "note")
Outcome = Literal["pass", "fail", "unjudged"]


class Finding(Struct, frozen=True, kw_only=True):
    code: str
    severity: Severity
    values: dict[str, bool | int | float | str | None] = {}
    message: str  # kept in the file, so that any release can show a code that it does not know

    def __hash__(self) -> int:
        return hash((self.code, self.message))

    @property
    def topic(self) -> tuple[object, ...]:
        """Equal for findings that differ only in their figures."""
        words = (value for value in self.values.values() if isinstance(value, str))
        return (self.code, *words) if self.values else (self.code, self.message)

    @property
    def is_warning(self) -> bool:
        return self.severity in ("faulty", "degraded", "warning")


@dataclass(frozen=True)
class Code:
    """One kind of finding. Calling it with the values gives the finding."""

    name: str
    severity: Severity
    wording: str | Callable[..., str]  # a format string or a function, which takes the values by name

    def __call__(self, **values: Any) -> Finding:
        message = self.wording.format(**values) if isinstance(self.wording, str) else self.wording(**values)
        return Finding(code=self.name, severity=self.severity, values=values, message=message)

    def among(self, findings: Iterable[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding.code == self.name]


class Judged:
    """For a record with an `outcome`: it is `ok`, and true, only if it passed."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def outcome(self) -> Outcome | None: ...

    @property
    def ok(self) -> bool:
        return self.outcome == "pass"

    def __bool__(self) -> bool:
        return self.ok


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def outcome_of(findings: Iterable[Finding]) -> Outcome:
    """A judge must give an `unjudged` finding for each piece of evidence that it lacks, or this passes."""
    severities = {finding.severity for finding in findings}
    return "fail" if severities & {"faulty", "degraded"} else "unjudged" if "unjudged" in severities else "pass"


def worst_outcome(outcomes: Iterable[Outcome]) -> Outcome:
    """With nothing judged, nothing has passed."""
    found = set(outcomes)
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "unjudged"
