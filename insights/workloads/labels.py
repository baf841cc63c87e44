"""How screens name a case, a result and its set-up."""

from collections.abc import Iterable, Iterator

import msgspec

from insights import workloads
from insights.core.case import Case
from insights.core.key import SETUP, Key
from insights.core.result import Result
from insights.core.spec import BASE
from insights.core.text import figure, shape


def choices(record: Case | Result) -> list[str]:
    """The labels of the parameters that make it other work than its workload's usual one."""
    spec = workloads.named(record.model)
    usual, settings = spec.usual_parameters(record.mode), getattr(record, "settings", None)
    found = []
    for name, parameter in spec.parameter_type.declared().items():
        # A result that failed early has no settings.
        value = getattr(record if isinstance(record, Case) or parameter.headline else settings, name, None)
        if parameter.key == "work" and parameter.label and value and value != getattr(usual, name):
            found.append(parameter.words(value))
    return found


def unusual_choices(key: Key) -> dict[str, object]:
    """The parameters in a key that make it other work than its workload's usual one, with their own values."""
    usual = workloads.named(key.model or "").usual_parameters(key.mode or "")
    found: dict[str, object] = {}
    for name, value in key.choices:
        parameter = workloads.parameters()[name]
        if value not in (parameter.absent, parameter.in_key(getattr(usual, name, None))):
            is_switch = workloads.parameter_fields()[name].type is bool and value == parameter.in_key(True)
            found[name] = True if is_switch else value
    return found


def choice_words(key: Key) -> list[str]:
    """Their labels. A user's CSV may hold a value that the workload has no label for."""
    words = []
    for name, value in unusual_choices(key).items():
        try:
            label = workloads.parameters()[name].words(msgspec.convert(value, workloads.parameter_fields()[name].type))
        except msgspec.ValidationError:
            label = ""
        words.append(label or f"{noun(name)} {value}")
    return words


def title(record: Case | Result) -> str:
    """How progress and warnings name a case or its result."""
    if not workloads.family_of(record.model).offered:
        return record.model if record.dtype == "FP32" else f"{record.model} {record.dtype}"
    batch = workloads.family_of(record.model).view.batch(record)
    words = [record.phase, record.model, record.mode, *choices(record), record.dtype, batch]
    if record.tier != BASE.name:
        words.append(record.tier)
    if isinstance(record, Result) and record.phase:
        words.insert(0, f"device {record.devices[0].index}")
    elif isinstance(record, Case) and record.phase and not record.synchronised:
        words.insert(0, f"device {record.devices[0]}")
    return " ".join(filter(None, words))


def speed(result: Result) -> str:
    """With the digits that its interval deserves."""
    return f"{figure(result.rate, result.interval_percent)} {result.noun}/s"


def explained(modes: Iterable[str | None], tiers: Iterable[str | None] = ()) -> Iterator[str]:
    """A sentence for each of these names that a newcomer would not know."""
    known = {mode.name: mode for spec in workloads.every_spec() for mode in spec.modes if mode.meaning}
    yield from (f"The {name} mode is {known[name].meaning}." for name in dict.fromkeys(modes) if name in known)
    every = workloads.tiers()
    yield from (f"The {name} tier is {every[name].summary}." for name in dict.fromkeys(tiers) if name in every)


def describe(result: Result) -> str:
    """A result's work in a few words."""
    size = shape(result.workload.input) if result.workload and not result.workload.version else None
    words = (result.phase, result.model, size, result.mode, *choices(result), result.dtype, result.tier)
    return " ".join(filter(None, words))


def noun(name: str) -> str:
    """How a sentence names a field of a key, or a parameter."""
    parameter = workloads.parameters().get(name)
    return SETUP.get(name) or (parameter and parameter.noun) or name


def tuned_with(key: Key) -> str:
    """Whose code ran in a tuned tier. In any other, nothing."""
    if not workloads.named(key.model or "").tier(key.tier or "").tuned:
        return ""
    kernels = f"our kernels of {key.kernels_release}" if key.kernels_release else "our kernels"
    return kernels if key.kernels else "torch.compile" if key.compiled else "not compiled"


def setup_words(key: Key) -> list[str]:
    """What sets it apart from the other set-ups that its tier allows at this batch."""
    spec = workloads.named(key.model or "")
    tier, tuning = spec.tier(key.tier or ""), dict(key.tuning)
    words = [each.words(tuning[name]) for name, each in workloads.parameters().items() if each.label and name in tuning]
    words = list(filter(None, words))
    if key.host_limited:
        words.append("host-limited")
    elif key.host_limited is None and key.tier == BASE.name:
        words.append("perhaps host-limited")
    if tier.tuned:
        words.append(tuned_with(key))
        if not key.graph:
            words.append("no graph replay")
        if spec.convolutional and not key.channels_last:
            words.append("default layout")
    if key.autotune:
        words.append("autotuned")
    if spec.mode(key.mode or "").trains and key.scaler is not None and key.scaler != (key.dtype == "FP16"):
        words.append("loss scaling" if key.scaler else "no loss scaling")
    return words
