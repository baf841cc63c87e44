"""The workloads, by name and version. An older version stays registered, so that its results keep their meaning."""

from insights.errors import UsageError
from insights.results import stats
from insights.results.case import Case
from insights.results.result import Result
from insights.workloads import classifiers, cnn, gpt2, hardware, language, llama, resnet50
from insights.workloads.spec import Spec

SCORE = resnet50.SPEC  # what runs when nothing is named
SPECS = {(spec.name, spec.version): spec for spec in (resnet50.SPEC, cnn.SPEC, gpt2.SPEC, llama.SPEC)}
HUB = f"{language.HUGGING_FACE.name}:"
LIBRARIES = {spec.name: spec for spec in (classifiers.TORCHVISION, classifiers.TIMM)}


def latest() -> dict[str, Spec]:
    """Our own workloads, each in its newest version."""
    return {spec.name: spec for spec in sorted(SPECS.values(), key=lambda spec: spec.version or 0)}


def named(model: str) -> Spec:
    """The spec for a name that `names.resolve` gave."""
    if model.startswith(HUB):
        return language.HUGGING_FACE
    if ".py:" in model:
        return classifiers.CUSTOM
    return latest().get(model) or LIBRARIES[model.partition(":")[0]]


def of_case(case: Case) -> Spec:
    if ".py:" in case.model or case.model.partition(":")[0] in (*LIBRARIES, language.HUGGING_FACE.name):
        return named(case.model)
    if spec := hardware.TESTS.get(case.model) or SPECS.get((case.model, case.version or 1)):
        return spec
    raise UsageError(f"This release lacks version {case.version or 1} of {case.model}. Upgrade Insights.")


def of_result(result: Result) -> Spec | None:
    """The version that a result ran unaltered, if this release knows it."""
    return SPECS.get((result.model, result.workload.version)) if result.workload else None


def derive(result: Result) -> Result:
    """`stats.derive`, with the score if the workload has one."""
    spec = of_result(result)
    return stats.derive(result, spec.score_factors.get(result.tier) if spec else None)
