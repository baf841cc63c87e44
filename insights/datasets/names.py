"""What the name of a file, a folder or a label means, and how it is shown."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from insights.tables.reader import name_key

Role = Literal["train", "validation", "test"]

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)
_CLUTTER = {
    *("__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
    *("@eadir", "$recycle.bin", "system volume information", "lost+found"),
}
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ABSOLUTE = re.compile(r"[/\\]|~[/\\]|[A-Za-z]:[/\\]|[a-z]+://")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_clutter(name: str) -> bool:
    """Whether a system or a tool, not the user, put this file or folder here."""
    return name.startswith(".") or name.lower() in _CLUTTER


def is_absolute(path: str) -> bool:
    """Absolute on any system, since a CSV may have been written on another."""
    return _ABSOLUTE.match(path) is not None


def role_of(name: str) -> Role | None:
    """The split that a folder name or a cell such as `Train`, `valid` or `test_set` stands for."""
    return _ROLES.get(re.sub("(?:set|data|images)$", "", name_key(name)))


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def role_in(name: str) -> Role | None:
    """The split that a longer name such as `seg_train`, `val2017` or `TestFolder` may stand for."""
    roles = {role for word in (name, *words(name)) if (role := role_of(word))}
    return roles.pop() if len(roles) == 1 else None


def fold(name: str) -> str:
    """What spellings share that differ only in letter case or Unicode normalisation."""
    return _composed(name).casefold()


def public(name: str, root: str = "") -> str:
    """A path or label fit for a public file: one line of valid UTF-8 that shows nothing above the dataset."""
    if root:
        name = name.replace("\\", "/").removeprefix(root.replace("\\", "/").rstrip("/") + "/")
    parts = re.split(r"[/\\]", name.rstrip("/\\"))
    if is_absolute(name) or ".." in parts:
        name = parts[-1]
    name = _composed(name.replace(os.sep, "/"))
    return name if name.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few of `names`, for a note."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(public, names[:most])) + rest


def _composed(name: str) -> str:
    if name.isascii():
        return name
    with contextlib.suppress(UnicodeError):  # under an ASCII locale, UTF-8 file names arrive as escaped bytes
        name = name.encode("utf-8", "surrogateescape").decode()
    return unicodedata.normalize("NFC", name)
