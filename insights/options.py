"""Options as dataclasses, filled from flags or from keywords, and the converters that commands share."""

import argparse
import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from insights import __version__
from insights.errors import UsageError, did_you_mean

T = TypeVar("T")
N = TypeVar("N", int, float)


def program() -> str:
    """The command as this user types it."""
    return "python main.py" if os.path.basename(sys.argv[0]) == "main.py" else "insights-bench"


def flag(default: Any, *names: str, help: str, group: str = "options", **extra: Any) -> Any:
    """A field that is a flag or, when its name has no dash, a positional argument. Without a `type` it is a switch."""
    settings = extra if "type" in extra else {"action": "store_true"}
    return dataclasses.field(default=default, metadata={"names": names, "group": group, "help": help, **settings})


def json_flag(group: str = "options") -> Any:
    return flag(False, "--json", help="print one JSON document, and nothing else, on standard output", group=group)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = ""
        if message.startswith("unrecognized arguments: "):
            hint = did_you_mean(message.split()[2].partition("=")[0], self._option_string_actions)
        raise UsageError(f"{message.removeprefix('argument ').rstrip('.?')}.{hint or f' See {self.prog} --help.'}")


def parse(
    kind: type[T],
    arguments: Sequence[str],
    command: str,
    description: str,
    epilog: str = "",
    hidden: Collection[str] = (),
) -> T:
    """The help leaves out the `hidden` groups and fields, which the command refuses or has no use for."""
    prog = f"{program()} {command}".removesuffix(" run")
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(prog, description=description, epilog=epilog, allow_abbrev=False, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"Insights {__version__}")
    groups: dict[str, Any] = {"options": parser}
    for field in _flags(kind):
        settings = dict(field.metadata)
        names, group = settings.pop("names"), settings.pop("group")
        if group in hidden or field.name in hidden:
            settings["help"] = argparse.SUPPRESS
        if group not in groups:
            groups[group] = parser.add_argument_group(group)
            parser.usage = "%(prog)s [COMMAND] [FLAGS]" if command == "run" else "%(prog)s [FLAGS]"
        if names[0].startswith("-"):
            settings["dest"] = field.name
        groups[group].add_argument(*names, **settings, default=None)
    return kind(**{name: value for name, value in vars(parser.parse_args(arguments)).items() if value is not None})


def from_keywords(kind: type[T], keywords: Mapping[str, Any]) -> T:
    """Each keyword is a long flag, and is checked as that is. None leaves the default."""
    known: dict[str, dataclasses.Field[Any]] = {}
    for field in _flags(kind):
        longs = (name[2:].replace("-", "_") for name in field.metadata["names"] if name.startswith("--"))
        known |= dict.fromkeys((field.name, *longs), field)
    values = {}
    for name, value in keywords.items():
        if name not in known:
            raise UsageError(f"Unknown option {name!r}.{did_you_mean(name, known) or ' Use a long flag as a keyword.'}")
        convert = known[name].metadata.get("type")
        try:
            if not convert and not isinstance(value, bool | None):
                raise argparse.ArgumentTypeError("give True or False")
            if value is not None:
                values[known[name].name] = convert(_as_typed(value)) if convert else value
        except argparse.ArgumentTypeError as error:
            raise UsageError(f"{name}: {error}.") from None
    return kind(**values)


def _flags(kind: Any) -> list["dataclasses.Field[Any]"]:
    return [field for field in dataclasses.fields(kind) if field.metadata]


def _as_typed(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={item}" for name, item in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value)


def path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("a path is empty. Name a file or folder")
    return Path(os.path.expanduser(text))


def place(text: str) -> str:
    """A path that keeps its closing slash, which asks for a folder."""
    return str(path(text)) + os.sep * text.endswith(("/", os.sep))


def codec(text: str) -> str:
    try:
        "".encode(text)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"{text!r} is no text encoding. Give one such as utf-8 or gbk") from None
    return text


def choice(*choices: str) -> Callable[[str], str]:
    """One of these, in any letter case."""
    known = {name.casefold(): name for name in choices}

    def convert(text: str) -> str:
        try:
            return known[text.strip().casefold().replace("_", "-")]
        except KeyError:
            raise argparse.ArgumentTypeError(f"{text!r} is unknown. Choose from {', '.join(choices)}") from None

    return convert


def several(convert: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    """A list with commas between its items."""
    return lambda text: tuple(convert(item.strip()) for item in text.strip(", ").split(","))


def _bounded(kind: Callable[[str], N], noun: str, least: N, most: N) -> Callable[[str], N]:
    def convert(text: str) -> N:
        with contextlib.suppress(ValueError):
            if least <= (value := kind(text)) <= most:
                return value
        raise argparse.ArgumentTypeError(f"{text!r} will not do. Give {noun} from {least:.12g} to {most:.12g}")

    return convert


whole = partial(_bounded, int, "a whole number")
number = partial(_bounded, float, "a number")
