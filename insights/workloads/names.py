"""Model names as people type them."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from insights import workloads
from insights.errors import UsageError, did_you_mean

# The models that a library has, or none if it is not installed. Asking takes seconds, since a worker must import it.
Lookup = Callable[[str], Collection[str]]
_OTHERS = "torchvision:NAME, timm:NAME or FILE.py:FUNCTION"


def _fold(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).casefold()


def _find(name: str, known: Collection[str]) -> str | None:
    return name if name in known else next((each for each in sorted(known) if _fold(each) == _fold(name)), None)


def resolve(typed: str, lookup: Lookup, *, standard: bool) -> str:
    """The model's name in results. `standard` passes over one of ours that is a variant of a well-known network."""
    if source(typed):
        return Path(typed).name
    ours = workloads.latest()
    if match := _find(typed, ours):
        return (standard and ours[match].standard) or match
    library, _, name = typed.rpartition(":")
    library = library.casefold()
    if library and library not in workloads.LIBRARIES:
        raise UsageError(f"Unknown model library {library!r}. Use {_OTHERS}.")
    architecture, dot, tag = name.partition(".")  # timm's tag picks weights, and with them the usual input size
    for each in (library,) if library else workloads.LIBRARIES:
        if (match := _find(architecture, lookup(each))) and (each == "timm" or not dot):
            return f"{each}:{match}{dot}{tag}"
    if library and not lookup(library):
        raise UsageError(f"{library} is not installed. Run pip install {library}.")
    known = (
        {f"{library}:{n}" for n in lookup(library)} if library else set(ours).union(*map(lookup, workloads.LIBRARIES))
    )
    hint = did_you_mean(typed.casefold(), sorted(known)) or f" Use {', '.join(ours)}, {_OTHERS}."
    raise UsageError(f"Unknown model {typed!r}.{hint}")


def source(typed: str) -> Path | None:
    """The file of a user's model."""
    if typed.endswith(".py"):
        raise UsageError(f"Name the function that builds the model too, as in -mt {typed}:build.")
    if ".py:" not in typed:
        return None
    file = typed.rpartition(":")[0]
    if not (path := Path(file).expanduser()).is_file():
        raise UsageError(f"There is no model file {file}. Check the path.")
    return path.resolve()


def may_be_timms(typed: str) -> bool:
    return not (".py" in typed or typed.startswith("torchvision:") or _find(typed, workloads.latest()))


def is_same(typed: str, model: str) -> bool:
    """Whether the user's spelling means this model, with or without its library."""
    return _fold(typed) in (_fold(model), _fold(model.rpartition(":")[2]))
