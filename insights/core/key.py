"""Whether two results are the same work. Everything that sets one result beside another asks here."""

import re
from typing import Any, NamedTuple

from insights.core.parameters import NONE
from insights.core.result import Result
from insights.core.text import shape

Pairs = tuple[tuple[str, Any], ...]  # names and values, by name

# The fields that say how the work was done, with their names in a sentence. A ratio may cross them, but never a median.
SETUP = {
    "batch": "batch",
    "scaler": "loss scaling",
    "graph": "graph replay",
    "host_limited": "waiting for the host",
    "kernels": "our kernels",
    "kernels_release": "the release of our kernels",
    "compiled": "torch.compile",
    "channels_last": "channels_last",
    "autotune": "autotuning",
}
_PAIRS = ("choices", "tuning")


class Key(NamedTuple):
    """The work, its most telling fields first, and then the set-up. None is unknown, and so is a missing pair.

    The operations are no part of it, since torch's releases count them a little differently.
    """

    model: str | None = None
    mode: str | None = None
    dtype: str | None = None
    arithmetic: str | None = None
    tier: str | None = None
    phase: str | None = None
    input: str | None = None
    classes: int | None = None
    choices: Pairs = ()  # the workload's own parameters that define the work
    parameters: int | None = None  # the model's weights
    version: int | None = None
    unit: str | None = None

    batch: int | None = None
    scaler: bool | None = None
    graph: bool | None = None
    host_limited: bool | None = None
    kernels: bool | None = None
    kernels_release: str | None = None  # such as 0.3, since a later one may be faster on the same device
    compiled: bool | None = None
    channels_last: bool | None = None
    autotune: bool | None = None
    tuning: Pairs = ()  # the workload's own parameters that are part of the set-up

    @classmethod
    def of(cls, result: Result) -> "Key":
        """A case that failed early knows only what was asked of it."""
        key = cls(result.model, result.mode, result.dtype, tier=result.tier, unit=result.unit, batch=result.batch)
        key = key._replace(phase=result.phase or NONE)
        if not ((workload := result.workload) and (settings := result.settings)):
            return key
        own: dict[str, dict[str, Any]] = {"work": {}, "setup": {}}
        for name, parameter in settings.declared.items():
            if parameter.key:
                own[parameter.key][name] = parameter.in_key(getattr(settings, name))
        return key._replace(
            arithmetic=settings.arithmetic,
            input=shape(workload.input),
            classes=workload.classes,
            choices=_pairs(own["work"]),
            parameters=workload.parameters,
            version=workload.version,
            host_limited=result.host_limited,
            kernels_release=".".join(result.insights.split(".")[:2]) if settings.kernels and result.insights else None,
            tuning=_pairs(own["setup"]),
            **{name: getattr(settings, name) for name in SETUP if hasattr(settings, name)},
        )

    def get(self, name: str) -> Any:
        """A field, or one of the workload's own parameters."""
        return getattr(self, name) if name in self._fields else dict(self.choices + self.tuning).get(name)

    def choosing(self, **choices: Any) -> "Key":
        return self._replace(choices=_pairs(dict(self.choices) | choices))

    def without(self, *names: str) -> "Key":
        """The same key with these fields and parameters unknown."""
        unknown: dict[str, Any] = {name: None for name in names if name in self._fields}
        if len(unknown) < len(names):
            unknown |= {field: tuple(p for p in getattr(self, field) if p[0] not in names) for field in _PAIRS}
        return self._replace(**unknown)

    @property
    def work(self) -> "Key":
        fields: tuple[Any, ...] = self[: self._fields.index("batch")]
        return Key(*fields)

    @property
    def kernels_age(self) -> tuple[int, ...]:
        """Sorts the latest release of our kernels first, and work without them last."""
        return (*(-int(part) for part in re.findall(r"\d{1,9}", self.kernels_release or "")), 1)

    def differences(self, other: "Key") -> dict[str, tuple[Any, Any]]:
        """Where both are known and differ, the most telling first."""
        found: dict[str, tuple[Any, Any]] = {}
        for field, ours, theirs in zip(self._fields, self, other, strict=True):
            if ours == theirs or ours is None or theirs is None:
                continue
            if field in _PAIRS:
                found |= _differing(ours, theirs)
            else:
                found[field] = ours, theirs
        return found


def _pairs(values: dict[str, Any]) -> Pairs:
    return tuple(sorted((name, value) for name, value in values.items() if value is not None))


def _differing(ours: Any, theirs: Any) -> dict[str, tuple[Any, Any]]:
    other = dict(theirs)
    return {name: (value, other[name]) for name, value in ours if other.get(name, value) != value}
