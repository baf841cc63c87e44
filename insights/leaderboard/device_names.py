"""Device names as people type them."""

import re
from collections.abc import Iterable, Mapping

from insights.errors import UsageError

_FILLER = {"nvidia", "geforce", "tesla", "graphics", "gpu", "r", "tm"}  # sources add and drop these at will
_INCIDENTAL = re.compile(r"amd|radeon|instinct|intel|apple|huawei|generation|edition|cores|oam|\d+gb?|(sxm|hbm)\d*e?")


def words(name: str) -> list[str]:
    found = re.findall(r"[^\W_]+", name.casefold())
    return [word for word in found if word not in _FILLER] or found or [name]


def model_words(name: str) -> frozenset[str]:
    """Those that say which model it is, whatever the spacing: not its maker, its memory or its socket."""
    spaced = re.sub(
        r"(?<=[a-z]{3})(?<!sxm|hbm|gfx)(?=\d)|(?<=\d) (?=gb\b)", lambda gap: "" if gap[0] else " ", name.casefold()
    )
    return frozenset(word for word in words(spaced) if not _INCIDENTAL.fullmatch(word))


def card(name: str) -> str:
    """Equal for the names that different tables give one card: `RTX 4090`, `NVIDIA GeForce RTX 4090 24GB`."""
    return "".join(word for word in words(name) if not re.fullmatch(r"\d+gb", word))


def find(typed: str, spellings: Mapping[str, Iterable[str]]) -> str | None:
    """The one name that has a spelling like `typed`. The closest kind of match wins, and a tie is an error."""
    wanted = words(typed)
    joined = "".join(wanted)
    for matches in (
        lambda name: name.casefold() == typed.strip().casefold(),
        lambda name: joined in ("".join(words(name)), card(name)),
        lambda name: set(wanted) <= set(words(name)),
        lambda name: joined in "".join(words(name)),
        lambda name: typed.strip().casefold() in name.casefold(),
    ):
        found = [name for name, known in spellings.items() if any(map(matches, known))]
        found = [name for name in found if not re.match(r"\d+ x ", name)] or found  # one card, unless asked for more
        if len(found) == 1:
            return found[0]
        if found:
            raise UsageError(f"{typed!r} could be any of: {listing(found)}. Type more of the name.")
    return None


def listing(names: Iterable[str], most: int = 30) -> str:
    ordered = list(names)
    return "; ".join(ordered[:most]) + (f"; and {len(ordered) - most} more" if len(ordered) > most else "")
