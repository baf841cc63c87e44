"""Adds to a run what follows from its measurements, so that a script finds the conclusions in the file too."""

from msgspec.structs import replace

from insights.analysis import bottleneck, health, matrix, thermal
from insights.results.result import Run


def review(run: Run) -> Run:
    """Doing it twice changes nothing."""
    results = tuple(
        replace(bottleneck.diagnose(r), warnings=tuple(dict.fromkeys((*r.warnings, *health.warnings(r)))))
        for r in run.results
    )
    run = replace(run, results=results)
    is_thermal = any(result.phase for result in results)
    means = list(matrix.geometric_means(run).values()) if run.suite and not is_thermal else []
    mean = means[0] if len(means) == 1 else None
    return replace(run, geometric_mean=mean, verdicts=tuple(thermal.verdicts(run)))
