"""The tests of `health`. They are workloads that -mt does not offer."""

from msgspec.structs import replace

from insights.results.case import BYTES, FLOP, TEST, Precision
from insights.results.result import Errors
from insights.workloads.spec import Spec

# Of the whole product, and of its worst element. The inputs are exact, so only the sums and the output round.
_SINGLE, _BF16 = Errors(logits=1e-4, worst_row=1e-3), Errors(logits=1e-2, worst_row=0.1)
_FP16 = Errors(logits=3e-3, worst_row=0.02)
_LIMITS = {"FP32": _SINGLE, "TF32": _SINGLE, "FP16": _FP16, "BF16": _BF16, "FP8": _BF16}
_JOBS = "insights.worker.jobs.hardware"

PRODUCTS = Spec(
    name="products", version=1, job=f"{_JOBS}.products:Products", unit=FLOP, tolerances=_LIMITS, modes=(TEST,)
)
BURN_IN = replace(PRODUCTS, name="burn-in", job=f"{_JOBS}.burn_in:BurnIn")
BANDWIDTH = replace(PRODUCTS, name="bandwidth", job=f"{_JOBS}.memory:Bandwidth", unit=BYTES)
PATTERNS = replace(BANDWIDTH, name="patterns", job=f"{_JOBS}.memory:Patterns")
FROM_HOST = replace(BANDWIDTH, name="from-host", job=f"{_JOBS}.memory:FromHost")
TO_HOST = replace(BANDWIDTH, name="to-host", job=f"{_JOBS}.memory:ToHost")
TO_NEXT = replace(BANDWIDTH, name="to-next-device", job=f"{_JOBS}.memory:ToNextDevice")
ALL_REDUCE = replace(BANDWIDTH, name="all-reduce", job=f"{_JOBS}.memory:AllReduce")

TESTS = {s.name: s for s in (PRODUCTS, BANDWIDTH, FROM_HOST, TO_HOST, TO_NEXT, ALL_REDUCE, PATTERNS, BURN_IN)}
PRECISIONS: tuple[Precision, ...] = ("BF16", "FP16", "FP8", "TF32", "FP32")  # in the order of their tests


def precisions(supported: tuple[str, ...], fp8: str | None) -> list[Precision]:
    return [name for name in PRECISIONS if name in supported or (name == "FP8" and fp8)]
