"""What `--dry-run` prints."""

from insights import workloads
from insights.results.case import INPUTS, Case
from insights.results.result import Run
from insights.runner.plan import pending_groups
from insights.text import count, shape
from insights.views.document import Grid, Heading, Part


def document(run: Run) -> list[Part]:
    def row(case: Case) -> list[str]:
        size = shape(own) if (own := workloads.of_case(case).input) else "its own"
        if case.length:
            size = str(case.length)
        if case.input:
            side, classes = INPUTS[case.input]
            size = f"{shape((3, side, side))}/{classes}"
        step = f"{case.phase} {case.devices[0]}" if case.phase else case.tier
        return [case.model, size, case.mode, case.dtype, step, str(case.batch or "auto")]

    if not (cases := [case for group in pending_groups(run) for _, case in group]):
        return [Heading("Every case already has its result.")]
    names = ", ".join(dict.fromkeys(device.name for device in run.machine.devices))
    headers = ("Model", "Input", "Mode", "Precision", "Phase, device" if cases[0].phase else "Tier", "Batch")
    return [Heading(f"{count(len(cases), 'case')} would run on {names}"), Grid(headers, list(map(row, cases)), words=5)]
