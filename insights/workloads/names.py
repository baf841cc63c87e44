"""Model names. torchvision's and timm's are read from their source, since importing them takes seconds."""

import importlib.util
import re
from functools import cache
from pathlib import Path

from insights.errors import UsageError, did_you_mean
from insights.workloads import WORKLOADS

LIBRARIES = ("torchvision", "timm")
_REGISTERED = re.compile(rb"^@register_model(?:\(\))?\s*?\n(?:(?!def ).*\n)*?def (\w+)\(", re.MULTILINE)


@cache
def names(library: str) -> frozenset[str]:
    found = importlib.util.find_spec(library)
    folders = found.submodule_search_locations if found else None
    files = (file for folder in folders or () for file in Path(folder, "models").glob("*.py"))
    return frozenset(name.decode() for file in files for name in _REGISTERED.findall(file.read_bytes()))


def _fold(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).casefold()


def _find(name: str, known: frozenset[str]) -> str | None:
    return name if name in known else next((each for each in sorted(known) if _fold(each) == _fold(name)), None)


def resolve(typed: str, *, standard: bool) -> tuple[str, Path | None]:
    """The model's name in results, and its file if it is the user's. `standard` passes over the 32 px ResNet50."""
    if typed.endswith(".py"):
        raise UsageError(f"Name the function that builds the model too, as in -mt {typed}:build.")
    if ".py:" in typed:
        file, _, function = typed.rpartition(":")
        path = Path(file).expanduser()
        if not path.is_file():
            raise UsageError(f"There is no model file {file}. Check the path.")
        return f"{path.name}:{function}", path.resolve()
    library, _, name = typed.rpartition(":")
    library = library.casefold()
    if library and library not in LIBRARIES:
        raise UsageError(f"Unknown model library {library!r}. Use torchvision:NAME, timm:NAME or FILE.py:FUNCTION.")
    ours = frozenset(WORKLOADS)
    if not library and (match := _find(name, ours)) and not (standard and match in names("torchvision")):
        return match, None
    architecture, dot, tag = name.partition(".")  # timm's tag picks weights, and with them the usual input size
    for each in (library,) if library else LIBRARIES:
        if (match := _find(architecture, names(each))) and (each == "timm" or not dot):
            return f"{each}:{match}{dot}{tag}", None
    if library and not names(library):
        raise UsageError(f"{library} is not installed. Run pip install {library}.")
    known = {f"{library}:{n}" for n in names(library)} if library else ours.union(*map(names, LIBRARIES))
    hint = did_you_mean(typed.casefold(), sorted(known))
    advice = " Use resnet50, cnn, torchvision:NAME, timm:NAME or FILE.py:FUNCTION."
    raise UsageError(f"Unknown model {typed!r}.{hint or advice}")


def is_same(typed: str, model: str) -> bool:
    """Whether the user's spelling means this model, with or without its library."""
    return _fold(typed) in (_fold(model), _fold(model.rpartition(":")[2]))
