"""The leaderboard as a ranking for the terminal, as Markdown tables, and as data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from insights.commands.compare import jobs, sentences
from insights.commands.leaderboard.ranking import Standing, rankings
from insights.core.case import PRECISIONS
from insights.core.text import count, figure
from insights.render.document import Grid, Heading, Paragraph, Part
from insights.render.export import csv_text
from insights.workloads.labels import explained
from insights.workloads.language.serve.specs import TARGET

COLUMNS = Standing.__struct_fields__
TITLE = "Insights leaderboard"
SCORE = "A score is 10 times the images a second at which a device trains ResNet50 on 32-pixel images."
TIERS = {
    "base": "How fast the device is: stock kernels, warmed up, with the host's speed left out where possible.",
    "classic": "The protocol of the published table: a plain loop with no warm-up, so the host counts too.",
    "peak": "What tuned code gets from the device, for the same work and the same check.",
}
VERIFIED = "Verified means that every figure was recomputed from the raw file. That proves consistency, not honesty."
BATCH_RULE = "A device's row is the median over its machines, at the usual batch or else the nearest that it ran."
LATENCY_TARGET = "99% of requests get their first token within {:g} ms, and later ones within {:g} ms each".format(
    *TARGET
)
SERVING_RULE = f"In serving, a device's row is its fastest number of users at which {LATENCY_TARGET}."
REDUCED = "the vendor's default FP32, which uses TF32 in convolutions"


def _reduced(standing: Standing) -> bool:
    return standing.arithmetic != standing.dtype


def _doubts(standing: Standing) -> str:
    return sentences.doubts([mark for mark in standing.marks if mark != standing.kind])


def about(standing: Standing) -> str:
    older = f" Version {standing.version} of the workload: its scores do not compare with today's."
    return TIERS[standing.tier] + (older if standing.is_outdated else "")


def credits(standings: Sequence[Standing]) -> list[str]:
    return list(dict.fromkeys(standing.credit for standing in standings if standing.credit))


def ranking(standings: Sequence[Standing], top: int) -> Iterator[Part]:
    shown: list[Standing] = []
    for (name, dtype), rows in rankings(standings).items():
        shown += rows[:top]
        is_mixed = len({row.tuned_with for row in rows[:top]}) > 1
        cells = [
            [
                str(rank),
                row.card + f", {row.tuned_with}" * is_mixed + _doubts(row) + " *" * _reduced(row),
                figure(row.score or row.rate),
                str(row.batch),
                figure(row.per_joule),
                count(len(row.votes), "machine") if row.kind == "exact" else row.kind,
            ]
            for rank, row in enumerate(rows[:top], 1)
        ]
        yield Heading(f"{name} {dtype}" + (f", the first {top} of {len(rows):,} (see --top)" if rows[top:] else ""))
        noun = rows[0].unit.capitalize()
        batch = "Users" if rows[0].job == jobs.SERVING else "Batch"
        headers = ["#", "Device", "Score" if rows[0].score else f"{noun}/s", batch, f"{noun}/J", "Source"]
        yield Grid(headers, cells, words=2).without_blanks()
    yield Paragraph(f"{SCORE} {BATCH_RULE} {VERIFIED}", "aside")
    yield Paragraph(" ".join(explained((row.mode for row in shown), (row.tier for row in shown))), "aside")
    if any(row.job == jobs.SERVING for row in shown):
        yield Paragraph(SERVING_RULE, "aside")
    if any(row.kind == "approximate" for row in shown):
        yield Paragraph("Approximate rows are a base run's brief eager loop, which is close to classic.", "aside")
    if any(row.per_joule for row in shown):
        yield Paragraph("/J: for one joule of the device's own power.", "aside")
    if any(map(_reduced, shown)):
        yield Paragraph(f"* Ran in {REDUCED}.", "aside")
    for credit in credits(shown):
        yield Paragraph(f"Published rows are not verified. They come from {credit}.", "aside")


def tables(standings: Sequence[Standing]) -> Iterator[Part]:
    yield Heading(TITLE, 1)
    yield Paragraph(f"{SCORE} Scores compare only within one tier and precision. {VERIFIED}")
    sections: defaultdict[tuple[str | None, str], defaultdict[str, list[Standing]]]
    sections = defaultdict(lambda: defaultdict(list))
    for row in sorted((row for row in standings if row.kind != "approximate"), key=lambda row: bool(row.credit)):
        sections[row.credit, row.ranking][" ".join(filter(None, (row.vendor, row.architecture)))].append(row)
    for (credit, name), families in sections.items():
        yield Heading(f"{'Published' if credit else 'Verified'}: {name}")
        first = next(iter(families.values()))[0]
        yield Paragraph(f"Measured by others, and not verified: {credit}." if credit else about(first))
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
            best_row = found.get(dtype)
            cells += [figure(best_row.score or best_row.rate), str(best_row.batch)] if best_row else ["-", "-"]
        notes = [setup, *(row.note for row in found.values())]
        notes += [f"{d}: median of {len(row.votes)} machines" for d, row in found.items() if row.votes[1:]]
        notes += ["FP32 with TF32 convolutions" for row in found.values() if _reduced(row)]
        rows.append([*cells, "; ".join(dict.fromkeys(filter(None, notes)))])
    unit = "score" if standings[0].score else f"{standings[0].unit}/s"
    figures = [f"{dtype} {what}" for dtype in dtypes for what in (unit, "batch")]
    return Grid(["Device", "Platform", *figures, "Note"], rows, words=len(figures) + 3)


def as_json(standings: Sequence[Standing]) -> dict[str, object]:
    return {
        "rows": [_record(row) for row in standings if row.kind != "approximate"],
        "approximate": [_record(row) for row in standings if row.kind == "approximate"],
    }


def _record(row: Standing) -> dict[str, object]:
    return {"count": len(row.reports), "machines": len(row.votes), **asdict(row)}


def spreadsheet(standings: Sequence[Standing]) -> str:
    def record(row: Standing) -> dict[str, object]:
        spread = {"low": min(row.votes, default=None), "high": max(row.votes, default=None)}
        return _record(row) | spread | {"marks": " ".join(row.marks)}

    rows = map(record, standings)
    figures = [name for name in COLUMNS if name not in ("votes", "reports")]
    return csv_text([*figures, "machines", "count", "low", "high"], rows)
