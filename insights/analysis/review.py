"""Adds to a run what follows from its measurements, so that a script finds the conclusions in the file too."""

from msgspec.structs import replace

from insights.analysis import bottleneck, checkup, health, matrix, normal, thermal
from insights.results.result import Result, Run


def review(run: Run) -> Run:
    """Doing it twice changes nothing."""
    results = tuple(map(_with_conclusions, run.results))
    run = replace(run, results=results)
    is_thermal = any(result.phase for result in results)
    means = list(matrix.geometric_means(run).values()) if run.suite and not is_thermal else []
    mean = means[0] if len(means) == 1 else None
    return replace(run, geometric_mean=mean, verdicts=tuple(thermal.verdicts(run)), health=tuple(checkup.verdicts(run)))


def _with_conclusions(result: Result) -> Result:
    words, behind = normal.standing(result) if normal.is_ranked(result) else ("", False)
    warnings = (*[words] * behind, *result.warnings, *health.warnings(result))
    return replace(bottleneck.diagnose(result), warnings=tuple(dict.fromkeys(warnings)))
