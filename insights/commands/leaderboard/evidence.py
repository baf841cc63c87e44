"""What the page needs to give `compare`'s ratio for any two devices.

The pairs are too many to work out in advance. So each device's medians and doubts, and which workloads may be divided,
are settled here by `compare`'s own code, and site-ratios.js only pairs them up. A test holds it to `compare.pair`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from msgspec import Struct

from insights.commands.compare import jobs, matching, sentences
from insights.commands.compare.entries import WIDE_PERCENT, Column, Entry
from insights.commands.compare.options import TIERS
from insights.commands.leaderboard import tabs
from insights.commands.leaderboard.ranking import Board, variant_of
from insights.core.key import Key
from insights.core.parameters import NONE
from insights.workloads.labels import setup_words

MOST_REMARKS = 3  # of one figure


class Figure(Struct, frozen=True, array_like=True):
    """The median of one set-up's runs."""

    kind: int  # its place among the kinds
    key: int  # equal for equal set-ups
    batch: int | None
    speed: float
    score: float | None
    interval: float | None
    waits: bool | None  # for its host
    marks: tuple[str, ...]
    setup: str
    remarks: list[str]
    sweep: int | None  # in serving: equal for one workload and latency target
    within_target: bool


class _Index:
    """Numbers what the page only tests for equality. A kind is a workload together with its sort of source."""

    def __init__(self) -> None:
        self.kinds: list[Entry] = []
        self._places: dict[Hashable, int] = {}
        self._numbers: dict[Hashable, int] = {}

    def number(self, thing: Hashable) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def kind(self, entry: Entry) -> int:
        traits = entry.work, entry.source, entry.approximate, entry.approximate and bool(entry.threads)
        if traits not in self._places:
            self._places[traits] = len(self.kinds)
            self.kinds.append(entry)
        return self._places[traits]


def of(board: Board) -> dict[str, object]:
    index = _Index()
    devices = {card: _device(column, index, board.notes) for card, column in board.columns.items()}
    shortlist = matching.Shortlist(index.kinds)
    kinds = [
        _kind(entry) | {"work": index.number(entry.work), "fits": list(map(index.kind, shortlist.fitting(entry)))}
        for entry in index.kinds
    ]
    return {
        "columns": Figure.__struct_fields__,
        "devices": devices,
        "kinds": kinds,
        "jobs": {job: jobs.title(job) for job in sorted({entry.job for entry in index.kinds}, key=jobs.order)},
        "tiers": TIERS,
        "marks": sentences.MARKS,
        "wide_percent": WIDE_PERCENT,
    }


def _device(column: Column, index: _Index, notes: dict[Entry, str]) -> tuple[list[Figure], list[Figure], list[int]]:
    """Its figures, the eager loops that may stand in for classic ones, and the kinds that it has from any source."""
    remarks = _remarks(column.entries, notes)

    def figure(entry: Entry) -> Figure:
        latency = entry.latency
        measured = Key.of(entry.result) if entry.approximate and entry.result else entry.key
        return Figure(
            kind=index.kind(entry),
            key=index.number(entry.key),
            batch=entry.key.batch,
            speed=entry.speed,
            score=entry.score,
            interval=entry.interval_percent,
            waits=entry.waits_for_host,
            marks=entry.marks,
            setup=", ".join(setup_words(entry.key)) if entry.result else "",
            remarks=list(remarks[measured].values())[:MOST_REMARKS],
            sweep=index.number((entry.key.work, latency.target)) if latency else None,
            within_target=bool(latency and latency.within_target),
        )

    own, eager = matching.figures(column).entries, matching.Figures(column.eager_loops).entries
    return list(map(figure, own)), list(map(figure, eager)), sorted(set(map(index.kind, column.entries)))


def _remarks(entries: Iterable[Entry], notes: dict[Entry, str]) -> defaultdict[Key, dict[str, str]]:
    """For each set-up, its runs' warnings and notes, with one wording for each code."""
    found: defaultdict[Key, dict[str, str]] = defaultdict(dict)
    for entry in entries:
        for finding in entry.result.codes if entry.result else ():
            if finding.is_warning:
                found[entry.key][finding.code] = finding.message
        if note := notes.get(entry) or entry.conditions.get("note"):
            found[entry.key][note] = note
    return found


def _kind(entry: Entry) -> dict[str, object]:
    key = entry.key
    size = None if key.version else f"{key.input}, {key.classes} classes"
    return {
        "model": key.model,
        "workload": tabs.title(key.model or "", key.mode or "", variant_of(key) if key.version else ""),
        "details": [words for words in (size, key.phase) if words not in (None, NONE)],
        "job": entry.job,
        "tier": key.tier,
        "dtype": key.dtype,
        "arithmetic": key.arithmetic,
        "unit": "score" if entry.score else f"{entry.noun}/s",
        "origin": "published" if entry.source else "approximate" if entry.approximate else "exact",
        "least_noise": matching.least_noise(key.tier),
    }
