"""Whether two results are the same work."""

from insights.results.result import Result
from insights.text import shape


def describe(result: Result) -> str:
    """A result's workload in a few words."""
    size = shape(result.workload.input) if result.workload and not result.workload.version else None
    data = f"on {result.dataset.name}" if result.dataset else None
    return " ".join(filter(None, (result.phase, result.model, size, data, result.mode, result.dtype, result.tier)))
