"""Large digits and curves, drawn in characters."""

from collections.abc import Sequence

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from insights.results import stats
from insights.results.result import Result
from insights.text import clock, figure
from insights.views.console import line

# Five rows of three dots each.
_DIGITS = {
    "0": "### #.# #.# #.# ###",
    "1": ".#. ##. .#. .#. ###",
    "2": "### ..# ### #.. ###",
    "3": "### ..# ### ..# ###",
    "4": "#.# #.# ### ..# ..#",
    "5": "### #.. ### ..# ###",
    "6": "### #.. ### #.# ###",
    "7": "### ..# ..# ..# ..#",
    "8": "### #.# ### #.# ###",
    "9": "### #.# ### ..# ###",
    ".": ". . . . #",
    ",": "",
}


class Large:
    def __init__(self, number: str) -> None:
        glyphs = [_DIGITS.get(character, "").split() or ["."] * 5 for character in number]
        self._rows = [".".join(glyph[row] for glyph in glyphs) for row in range(5)]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        dot = "##" if options.ascii_only else "██"
        for row in self._rows:
            yield Text(row.replace("#", dot).replace(".", "  "), style="bold green", no_wrap=True, overflow="crop")


class Curve:
    """One line for one quantity over time. Its scale spans at least a tenth of its top, so that noise looks flat."""

    def __init__(self, label: str, values: Sequence[float], style: str) -> None:
        self._label, self._values, self._style = label, values, style

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        values, levels = self._values, "_.-=+*%#" if options.ascii_only else "▁▂▃▄▅▆▇█"
        width = max(8, min(60, options.max_width - 36))
        spans = (values[len(values) * i // width : -(-len(values) * (i + 1) // width)] for i in range(width))
        means = [sum(span) / len(span) for span in spans]
        top = max(means)
        reach = max(top - min(means), abs(top) / 10) or 1
        drawn = "".join(levels[round((len(levels) - 1) * (1 - (top - value) / reach))] for value in means)
        extremes = f" {figure(min(means))} to {figure(top)}"
        yield Text.assemble(f"  {self._label:15}", (drawn, self._style), extremes, no_wrap=True, overflow="crop")


def curves(result: Result) -> list[Text | Curve]:
    """Speed, temperature and power over one soak."""
    samples = result.telemetry[0].samples if result.telemetry else ()
    quantities = {
        ("images/s", "green"): [block.images / block.seconds for block in result.blocks],
        ("temperature C", "red"): [s.temperature_c for s in samples if s.temperature_c is not None],
        ("power W", "yellow"): [s.power_w for s in samples if s.power_w is not None],
    }
    device = result.devices[0]
    heading = f"{device.title}, {result.phase}, over {clock(stats.total(result.blocks).seconds)}"
    return [line(heading), *(Curve(label, values, style) for (label, style), values in quantities.items() if values)]
