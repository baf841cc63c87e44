"""The leaderboard as a ranking for the terminal, as Markdown tables, and as a site."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from insights.leaderboard.ranking import Standing, views
from insights.results.case import PRECISIONS
from insights.text import count, figure, plain
from insights.views.document import Grid, Heading, Paragraph, Part

TITLE = "Insights leaderboard"
SCORE = "A score is 10 times the images a second at which a device trains ResNet50 on 32-pixel images."
TIERS = {
    "base": "How fast the device is: stock kernels, warmed up, with the host's speed left out where possible.",
    "classic": "The protocol of the published table: a plain loop with no warm-up, so the host counts too.",
    "peak": "What tuned code gets from the device, for the same training step and the same check.",
}
VERIFIED = "Verified means that every figure was recomputed from the raw file. That proves consistency, not honesty."
REDUCED = "the vendor's default FP32, which uses TF32 in convolutions"


def _reduced(standing: Standing) -> bool:
    return standing.arithmetic != standing.dtype


def _about(standing: Standing) -> str:
    older = f" Version {standing.version} of the workload: its scores do not compare with today's."
    return TIERS[standing.tier] + (older if standing.is_outdated else "")


def _credits(standings: Sequence[Standing]) -> list[str]:
    return list(dict.fromkeys(standing.credit for standing in standings if standing.credit))


def ranking(standings: Sequence[Standing], top: int) -> Iterator[Part]:
    shown: list[Standing] = []
    for (tier, dtype), rows in views(standings).items():
        shown += rows[:top]
        setups = Counter(device for device, _ in {(row.device, row.setup) for row in rows})
        cells = [
            [
                str(rank),
                row.device + (f" ({row.setup})" if row.setup and setups[row.device] > 1 else "") + " *" * _reduced(row),
                figure(row.score or row.rate),
                str(row.batch),
                figure(row.per_joule),
                {0: "published", 1: "verified"}.get(len(row.reports), f"verified x{len(row.reports)}"),
            ]
            for rank, row in enumerate(rows[:top], 1)
        ]
        yield Heading(f"{tier} {dtype}" + (f", the first {top} of {len(rows):,} (see --top)" if rows[top:] else ""))
        noun = rows[0].unit.capitalize()
        headers = ["#", "Device", "Score" if rows[0].score else f"{noun}/s", "Batch", f"{noun}/J", "Source"]
        yield Grid(headers, cells, words=2).without_blanks()
    yield Paragraph(f"{SCORE} x2 marks the median of two runs. {VERIFIED}", "aside")
    if any(row.per_joule for row in shown):
        yield Paragraph("/J: for one joule of the device's own power.", "aside")
    if any(map(_reduced, shown)):
        yield Paragraph(f"* Ran in {REDUCED}.", "aside")
    for credit in _credits(shown):
        yield Paragraph(f"Published rows are not verified. They come from {credit}.", "aside")


def tables(standings: Sequence[Standing]) -> Iterator[Part]:
    yield Heading(TITLE, 1)
    yield Paragraph(f"{SCORE} Scores compare only within one tier and precision. {VERIFIED}")
    sections: defaultdict[tuple[str | None, str], defaultdict[str, list[Standing]]]
    sections = defaultdict(lambda: defaultdict(list))
    for row in sorted(standings, key=lambda row: bool(row.credit)):
        sections[row.credit, row.ranking][" ".join(filter(None, (row.vendor, row.architecture)))].append(row)
    for (credit, tier), families in sections.items():
        yield Heading(f"{'Published' if credit else 'Verified'}: {tier}")
        yield Paragraph(
            f"Measured by others, and not verified: {credit}." if credit else _about(next(iter(families.values()))[0])
        )
        for family, rows in sorted(families.items()):
            yield Heading(family, 3)
            yield _family(rows)


def _family(standings: list[Standing]) -> Grid:
    """A row for each device and platform, with the score of its best batch in each precision."""
    best: defaultdict[tuple[str, str, str], dict[str, Standing]] = defaultdict(dict)
    for row in standings:
        best[row.device, row.platform, row.setup].setdefault(row.dtype, row)
    dtypes = [d for d in PRECISIONS if d in ("FP32", "FP16") or any(row.dtype == d for row in standings)]
    rows = []
    for (device, platform, setup), found in best.items():
        cells = [device, platform]
        for dtype in dtypes:
            cells += (
                [figure(found[dtype].score or found[dtype].rate), str(found[dtype].batch)]
                if dtype in found
                else ["-", "-"]
            )
        notes = [setup, *(row.note for row in found.values())]
        notes += [f"{d}: median of {len(row.reports)}" for d, row in found.items() if len(row.reports) > 1]
        notes += ["FP32 with TF32 convolutions" for row in found.values() if _reduced(row)]
        rows.append([*cells, "; ".join(dict.fromkeys(filter(None, notes)))])
    figures = [
        f"{dtype} {what}"
        for dtype in dtypes
        for what in ("score" if standings[0].score else f"{standings[0].unit}/s", "batch")
    ]
    return Grid(["Device", "Platform", *figures, "Note"], rows, words=len(figures) + 3)


def site(standings: Sequence[Standing]) -> str:
    """One page with its data inside, so that it works from a file."""
    from insights.views.pages import render

    rankings = views(standings)
    data = [
        {"tier": tier, "dtype": dtype, "rows": [_site_row(row) for row in rows]}
        for (tier, dtype), rows in rankings.items()
    ]
    return render(
        "site.html",
        title=TITLE,
        data={"views": data, "tiers": {row.ranking: _about(row) for row in standings}, "reduced": REDUCED},
        score=SCORE,
        verified=VERIFIED,
        credits=_credits(standings),
        results=count(sum(len(row.reports) for row in standings), "verified result"),
        published=count(sum(not row.reports for row in standings), "published score"),
    )


def _site_row(row: Standing) -> dict[str, object]:
    names = ("device", "vendor", "architecture", "arithmetic", "batch", "setup", "platform", "note", "credit")
    fields = {name: getattr(row, name) for name in names} | {"score": row.score or row.rate, "perJoule": row.per_joule}
    # As lists, in the order that site.js unpacks: with keys, ten thousand of them would double the page.
    runs = [
        [
            _brief(v)
            for v in (
                r.file,
                r.score or r.rate,
                r.interval_percent,
                r.date,
                r.platform,
                r.host,
                r.torch,
                r.note,
                r.checked,
            )
        ]
        for r in row.reports
    ]
    return {name: _brief(value) for name, value in fields.items() if value} | {"runs": runs}


def _brief(value: object) -> object:
    return float(f"{value:.8g}") if isinstance(value, float) else plain(value) if isinstance(value, str) else value
