"""Causal language models by their Hugging Face configuration, and what our own share with them."""

from msgspec.structs import replace

from insights.results.case import SERVING, TOKENS
from insights.results.result import Errors
from insights.workloads.spec import Spec

_SINGLE_UPDATE = 3e-4  # an eighth of what leaving out the weight decay does


def _limits(logits: float, gradients: float, update: float = _SINGLE_UPDATE) -> Errors:
    return Errors(logits=logits, gradients=gradients, worst_tensor=3 * gradients, worst_row=2 * logits, update=update)


# A few times what correct hardware gives (docs/language-models.md).
TOLERANCES = {
    "FP32": _limits(3e-5, 1e-4),
    "TF32": _limits(8e-3, 8e-3),
    "FP16": _limits(8e-3, 1e-2),
    "FP16-PURE": _limits(8e-3, 2e-2, 0.25),
    "BF16": _limits(6e-2, 5e-2),
    "BF16-PURE": _limits(6e-2, 0.1, 0.25),
}

HUGGING_FACE = Spec(
    name="hf",
    version=None,
    job="insights.worker.jobs.language.hf:HfServing",
    training_job="insights.worker.jobs.language.hf:HfTraining",
    unit=TOKENS,
    tolerances=TOLERANCES,
    modes=SERVING,
    other_modes=("train",),
    optimizer="adamw",
    tiers=("base", "peak"),
    dtypes=("BF16", "FP16"),
    host_dtypes=("BF16", "FP16"),
    batch=8,
    host_batch=1,
    least_batch=1,
    from_file=True,
)
OURS = replace(HUGGING_FACE, training_job=None, other_modes=(), from_file=False, shows_rounding=True, ranked=True)
