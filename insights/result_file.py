"""The whole result format: the records of `core`, with the keys that workloads and commands add to them."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import msgspec
from msgspec import Struct

from insights import workloads
from insights.core import store
from insights.core.case import Amount, Case, Positive, Precision
from insights.core.finding import Finding, Judged, Outcome
from insights.core.migrations import NEWEST
from insights.core.result import Arithmetic, DeviceInfo, Result, Run, Settings, Signed

Command = Literal["run", "thermal", "health"]
Phase = Literal["cold", "sustained", "simultaneous"]

_TIERS = tuple(workloads.tiers())


def _extended(base: type, fields: list[tuple[Any, ...]], **namespace: Any) -> Any:
    name = f"Saved{base.__name__}"
    namespace["__doc__"] = base.__doc__
    return msgspec.defstruct(name, fields, bases=(base,), module=__name__, namespace=namespace, kw_only=True)


def _fields(found: Any) -> list[tuple[Any, ...]]:
    return list({field.name: (field.name, field.type, field.default) for field in found}.values())


def _known_kinds() -> dict[str, tuple[str, ...]]:
    kinds = {"tier": _TIERS, "phase": get_args(Phase), "dtype": get_args(Precision), "arithmetic": get_args(Arithmetic)}
    kinds["unit"] = tuple(mode.unit for spec in workloads.every_spec() for mode in spec.modes)
    for name, field in workloads.parameter_fields().items():
        parts = (field.type, *get_args(field.type))
        if words := tuple(word for part in parts for word in get_args(part) if isinstance(word, str)):
            kinds[name] = words
    return kinds


if TYPE_CHECKING:
    SavedCase = Case
    SavedSettings = Settings
    SavedResult = Result
else:
    _PARAMETERS = workloads.parameter_fields().values()
    _DETAILS = [field for family in workloads.FAMILIES for field in dataclasses.fields(family.details)]
    _HEADLINES = [field for field in _PARAMETERS if workloads.parameters()[field.name].headline]
    _Tier = Literal[_TIERS]
    _PHASE = ("phase", Phase | None, None)

    SavedCase = _extended(Case, [("tier", _Tier, "base"), _PHASE, *_fields(_PARAMETERS)])
    SavedSettings = _extended(Settings, _fields(_PARAMETERS), declared=workloads.parameters())
    SavedResult = _extended(
        Result,
        [
            ("tier", _Tier),
            _PHASE,
            ("settings", SavedSettings | None, None),
            ("normal", Outcome | None, None),  # for a ranked result: whether it keeps up with other machines
            *_fields([*_HEADLINES, *_DETAILS]),
        ],
    )


class Verdict(Struct, frozen=True, kw_only=True):
    """What a thermal run says of one device on one workload."""

    device: DeviceInfo
    workload: str
    outcome: Outcome = "unjudged"
    cause: Literal["healthy", "heat", "power", "host", "unknown"]
    behind_cold_percent: Signed | None = None
    behind_twins_percent: Signed | None = None
    accepted: bool | None = None  # None without --tolerance, or where the run cannot tell
    explanation: str
    codes: tuple[Finding, ...] = ()


class Speed(Struct, frozen=True, kw_only=True):
    """One speed that `health` measured, and its shares of what it was held to."""

    test: str
    unit: str
    figure: float
    first: float | None = None  # in its first quarter second
    outcome: Outcome
    of_rating: float | None = None
    rating: str | None = None  # its source: table, driver or link
    of_others: float | None = None
    machines: int = 0  # those others
    of_twins: float | None = None


class Health(Struct, frozen=True, kw_only=True):
    """What `health` says of one device."""

    device: DeviceInfo
    outcome: Outcome = "unjudged"
    verdict: Literal["healthy", "degraded", "faulty", "unknown"]
    findings: tuple[str, ...] = ()  # the messages of `codes`
    codes: tuple[Finding, ...] = ()  # the worst first
    speeds: tuple[Speed, ...] = ()


class SavedRun(Run, Judged, frozen=True, kw_only=True):
    """One result file. It is true if it passed."""

    known_kinds: ClassVar[dict[str, tuple[str, ...]]] = _known_kinds()

    results: tuple[SavedResult, ...]
    plan: tuple[SavedCase, ...] = ()
    command: Command = "run"
    outcome: Outcome = "unjudged"  # the command's answer. Only a pass exits with 0
    codes: tuple[Finding, ...] = ()  # of the run as a whole
    suite: str | None = None
    geometric_mean: Positive | None = None  # of a suite's rates; None unless all cases succeeded, in one tier
    tolerance_percent: Amount | None = None
    verdicts: tuple[Verdict, ...] = ()
    health: tuple[Health, ...] = ()


class Submission(SavedRun, frozen=True, kw_only=True):
    """A result file as the leaderboard keeps it."""

    note: str | None = None


def read(path: Path) -> SavedRun:
    """As it was written, in the newest format. Raises UsageError."""
    return store.read(path, SavedRun)


def schema() -> dict[str, Any]:
    """The newest format as a JSON Schema."""
    found = msgspec.json.schema(SavedRun)
    run = found["$defs"]["SavedRun"]
    run["properties"]["format"] = {"const": NEWEST}
    run["required"].append("format")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found}
