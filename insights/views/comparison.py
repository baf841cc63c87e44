"""A comparison as a document: the answer, what to beware of, the table, the money, and the small print."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from insights.analysis import economics
from insights.analysis.comparison import Comparison, Line
from insights.analysis.economics import Record, Terms
from insights.analysis.entries import Column, Entry
from insights.results.key import NONE, SYNTHETIC, Key
from insights.text import count, figure
from insights.views.document import Bars, Grid, Heading, Paragraph, Part, remarks

MOST_CHARTS = 40
MOST_ON_SCREEN = 500  # speeds; a screen gets an excerpt of more
EXCERPT = 20  # devices, and workloads
_UNNAMED = "(as given)"  # a CSV need not name its model
_UNITS = {
    "score": "Scores",
    "seconds": "Seconds, so fewer is faster",
}
_TELLING_APART = {  # named only where two rows would otherwise read alike
    "arithmetic": "in {}",
    "input": "{}",
    "classes": "{} classes",
    "parameters": "{:,} parameters",
    "version": "version {}",
    "unit": "{}",
}


def document(
    comparison: Comparison, terms: Terms, warnings: Sequence[str], notes: Sequence[str], on_screen: bool = False
) -> list[Part]:
    speeds = sum(len(line.cells) for line in comparison.lines)
    shown = slice(EXCERPT if on_screen and speeds > MOST_ON_SCREEN else None)
    labels = _labels(comparison.lines)[shown]
    parts: list[Part] = [Heading(f"Compared with {comparison.baseline.name}", 1), *_summary(comparison, shown)]
    parts += remarks("Warning", warnings[shown], "warning")
    if comparison.lines:
        parts += [_table(comparison, labels, shown), Paragraph(_legend(comparison), "aside")]
        parts += [] if on_screen else _charts(comparison, labels)
    parts += [*_money(comparison, terms, labels, shown), *remarks("Note", notes[shown], "aside")]
    if shown.stop:
        excerpt = (
            f"Of {count(speeds, 'speed')}, the screen shows the first {EXCERPT} devices, workloads and warnings. "
            "The means cover every workload. Choose with --only, or get everything with -o FILE.html, .md or .csv."
        )
        parts.append(Paragraph(excerpt, "answer"))
    return parts


def _change(speedup: float) -> str:
    return f"{100 * (speedup - 1):+,.1f}%".replace("-0.0%", "+0.0%")


def _mean_change(comparison: Comparison, device: Column) -> str:
    if device is comparison.baseline or not (mean := comparison.mean(device)):
        return ""
    noisy = all(line.within_noise(device) for line in comparison.lines_of[device] if line.speedup(device))
    return "~" * noisy + _change(mean)


def _times(factor: float | None) -> str:
    return "-" if factor is None else f"{factor:,.2f}x" if factor >= 0.1 else f"{factor:.2g}x"


def _amount(money: float | None) -> str:
    return "-" if money is None else f"{money:,.2f}" if money >= 0.1 else f"{money:.2g}"


def _summary(comparison: Comparison, shown: slice) -> Iterator[Part]:
    baseline = comparison.baseline
    if len(comparison.devices) == 1:
        yield Paragraph("There is only one device here. Name another file or device to get a ratio.", "answer")
        return
    if not any(comparison.mean(device) for device in comparison.devices if device is not baseline):
        yield Paragraph("No ratio: no other device ran a workload in the same way as the baseline.", "answer")
        return
    rows = []
    for device in comparison.devices[shown]:
        mean, shared = comparison.mean(device), len(comparison.speedups(device))
        rows.append(
            [
                device.name,
                _times(mean),
                "baseline" if device is baseline else _mean_change(comparison, device) or "no ratio",
                str(shared) if len(comparison.lines) > 1 and device is not baseline else "",
                str(device.year or "-"),
                _times(economics.per_year(mean, device, baseline)),
                _times(economics.value(mean, device, baseline)),
            ]
        )
    grid = Grid(["Device", "Speed-up", "Change", "Workloads", "Year", "Per year", "Value"], rows).without_blanks()
    meanings = {
        "Workloads": "Speed-up is the geometric mean over the workloads shared with the baseline.",
        "Per year": "Per year is the compound speed-up a year.",
        "Value": "Value is speed for the money, against the baseline's.",
    }
    if len({row[3] for row in rows} - {"", "0"}) > 1:
        meanings["Workloads"] += " Means over different workloads do not rank the devices: use --only for that."
    yield grid
    if legend := " ".join(meaning for header, meaning in meanings.items() if header in grid.headers):
        yield Paragraph(legend, "aside")


def _labels(lines: Sequence[Line]) -> list[tuple[str, str]]:
    """For each line, the words that it shares with its neighbours, and its own."""

    def label(work: Key) -> tuple[str, str]:
        words = [None if work.phase == NONE else work.phase, work.mode, work.dtype, work.tier]
        if work.dataset not in (None, SYNTHETIC):
            words.append(f"on {work.dataset}")
        if work.freeze == "frozen":
            words.append("frozen")
        if work.cache not in (None, NONE):
            words.append(f"{work.cache} cache")
        return " ".join(filter(None, words)), work.model or _UNNAMED

    labels = [label(line.example.work) for line in lines]
    for name, form in _TELLING_APART.items():
        works = (line.example.work for line in lines)
        values = [None if getattr(work, name) == work.dtype else getattr(work, name) for work in works]
        if len(set(zip(labels, values, strict=True))) > len(set(labels)):
            labels = [
                (f"{group}, {form.format(value)}".lstrip(", ") if value else group, own)
                for (group, own), value in zip(labels, values, strict=True)
            ]
    for words in (lambda key: [f"batch {key.batch or 'unknown'}"], Key.setup_words):
        alike = Counter(labels)
        labels = [
            (group, ", ".join([own, *words(line.example.key)]) if alike[group, own] > 1 else own)
            for (group, own), line in zip(labels, lines, strict=True)
        ]
    return labels


def _title(label: tuple[str, str]) -> str:
    group, own = label
    return group if own == _UNNAMED else f"{own} {group}".strip()


def _all_scored(comparison: Comparison) -> bool:
    return all(entry.score for line in comparison.lines for entry in line.cells.values())


def _shown(entry: Entry, scored: bool) -> tuple[float, str]:
    """The figure as its reader knows it, and its unit."""
    if scored and entry.score:
        return entry.score, "score"
    unit = entry.work.unit
    return 1 / entry.speed if unit == "seconds" else entry.speed, unit if unit in _UNITS else f"{entry.noun}/s"


def _units(comparison: Comparison) -> list[str]:
    scored = _all_scored(comparison)
    return list(dict.fromkeys(_shown(line.example, scored)[1] for line in comparison.lines))


def _table(comparison: Comparison, labels: list[tuple[str, str]], shown: slice) -> Grid:
    devices = comparison.devices[shown]
    scored, mixed = _all_scored(comparison), len(_units(comparison)) > 1

    def cell(line: Line, device: Column) -> str:
        if device not in line.cells:
            return "-"
        value, unit = _shown(line.cells[device], scored)
        speed = figure(value) + (f" {unit}" if mixed else "")
        if not (speedup := line.speedup(device)) or device is comparison.baseline:
            return speed
        return f"{speed} {'~' * bool(line.within_noise(device)) + _change(speedup):>7}"

    groups: defaultdict[str, list[list[str]]] = defaultdict(list)
    for line, (group, own) in zip(comparison.lines[shown], labels, strict=True):
        groups[group].append([own, *(cell(line, device) for device in devices)])
    rows: list[list[str]] = []
    for group, members in sorted(groups.items(), key=lambda item: bool(item[0])):  # no heading, so first
        if len(groups) == len(labels):  # a heading over every single row would only double the table
            rows += [[_title((group, own)) or own, *cells] for own, *cells in members]
        else:
            rows += [[group], *members] if group else members
    others = [device for device in comparison.devices if device is not comparison.baseline]
    if any(len(comparison.speedups(device)) > 1 for device in others):
        rows.append(["Geometric mean", *(_mean_change(comparison, d) for d in devices)])
    return Grid(["Workload", *(device.name for device in devices)], rows)


def _legend(comparison: Comparison) -> str:
    units = _units(comparison)
    legend = (
        f"{_UNITS.get(units[0], units[0].replace('/s', ' a second').capitalize()) if len(units) == 1 else 'Speeds'}."
    )
    judged = [
        line.within_noise(device)
        for line in comparison.lines
        for device in line.cells
        if line.baseline and device is not comparison.baseline
    ]
    if judged:
        legend += " A percentage is the change in speed against the baseline."
    if any(judged):
        legend += " ~ marks one inside the noise of the runs: take it as no difference."
    if None in judged:
        legend += " Published and CSV figures state no noise, so a few percent may mean nothing."
    return legend


def _charts(comparison: Comparison, labels: list[tuple[str, str]]) -> Iterator[Part]:
    scored, baseline = _all_scored(comparison), comparison.baseline
    means = [(d.name, mean, d is baseline) for d in comparison.devices if (mean := comparison.mean(d))]
    if len(means) > 1:
        yield Bars("Speed-up over the baseline", means, decorative=True)
    shared = [(line, label) for line, label in zip(comparison.lines, labels, strict=True) if len(line.cells) > 1]
    for line, label in shared[:MOST_CHARTS]:
        bars = [
            (d.name, _shown(line.cells[d], scored)[0], d is baseline) for d in comparison.devices if d in line.cells
        ]
        yield Bars(", ".join(filter(None, (_title(label), _shown(line.example, scored)[1]))), bars, decorative=True)


def _money(comparison: Comparison, terms: Terms, labels: list[tuple[str, str]], shown: slice) -> Iterator[Part]:
    if not (terms.job or any(device.price or device.price_per_hour for device in comparison.devices)):
        return
    every: list[Record] = []
    for line, label in zip(comparison.lines[shown], labels, strict=True):
        rows = economics.line_rows(comparison, line, terms)[shown]
        timed = line.example.work.unit == "seconds"
        job = f"{terms.job:,.12g} {'runs' if timed else line.example.noun}" if terms.job else ""
        cells = [
            [
                row.device,
                _amount(row.price),
                figure(row.speed_per_price and row.speed_per_price * 1000 * (3600 if timed else 1)),
                _amount(row.price_per_hour),
                _duration(row.job_hours),
                _amount(row.job_rent),
                figure(row.job_kwh),
                _amount(row.job_electricity),
            ]
            for row in rows
        ]
        rate = f"{'Runs/hour' if timed else _shown(line.example, False)[1].capitalize()} per 1,000 paid"
        grid = Grid(["Device", "Price", rate, "Rent/h", "Job time", "Job rent", "Job kWh", "Job power cost"], cells)
        if len(grid.without_blanks().headers) > 1:
            yield Heading(": ".join(filter(None, (f"Cost of {job}" if job else "Cost", _title(label)))))
            yield grid.without_blanks()
            yield from remarks("Buy?", [_verdict(row, terms) for row in rows if row.break_even_against])
            every += rows
    yield from remarks("Note", list(_money_notes(every, terms, len(comparison.lines))), "aside")


def _duration(hours: float | None) -> str:
    if hours is None:
        return "-"
    return (
        f"{figure(hours)} h"
        if hours >= 1
        else f"{figure(hours * 60)} min"
        if hours >= 1 / 60
        else f"{figure(hours * 3600)} s"
    )


def _verdict(row: Record, terms: Terms) -> str:
    rented = "it" if row.break_even_against == row.device else row.break_even_against
    if row.break_even_hours is None:
        return f"Buying {row.device} never beats renting {rented}: its electricity alone costs more."
    power = "with" if row.watts and terms.electricity is not None else "without"
    hours = figure(row.break_even_hours)
    return f"Buying {row.device} beats renting {rented} after {hours} hours of use, {power} electricity."


def _money_notes(rows: list[Record], terms: Terms, workloads: int) -> Iterator[str]:
    if not terms.job:
        yield "Add --job N for the time and cost of N images or tokens (of N runs, where the CSV gives seconds)."
    if terms.electricity is None and any(row.watts for row in rows):
        yield "Add --electricity PRICE, for a kWh, to count the power that was measured."
    unmeasured = list(dict.fromkeys(row.device for row in rows if not row.watts))
    if terms.electricity is not None and unmeasured:
        yield f"No power was measured for {', '.join(unmeasured)}, so no electricity is counted there."
    if terms.electricity is not None and any(row.watts for row in rows):
        yield "Electricity is the device's own, without the host and its cooling."
    if workloads > 3:
        yield f"There are {count(workloads, 'workload')}. Pick yours with --only, such as --only 'resnet50 train'."
