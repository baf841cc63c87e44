"""Which columns of a dataset's CSV hold the file, the label and the split."""

from itertools import islice
from typing import NamedTuple

from insights.datasets.names import Role, fold, is_image, public, role_of
from insights.tables.reader import Table, name_key, quoted

_FILE: tuple[str, ...] = ("file", "filename", "fname", "path", "filepath", "filepaths", "image", "img")
_FILE += tuple(image + part for image in ("image", "img") for part in ("path", "name", "file", "filename", "id"))
_ID = ("id", "idcode", "name")
_LABEL = ("label", "labels", "class", "category", "target", "classname", "classid", "labelname", "labelid")
_KIND = ("breed", "species", "diagnosis", "dx")
_SPLIT = ("split", "set", "subset", "partition", "usage", "phase", "stage", "dataset")
# Yes-or-no columns, with what no and yes mean.
_SWITCHES: dict[str, tuple[Role, Role]] = {
    **dict.fromkeys(("isvalid", "isval", "isvalidation"), ("train", "validation")),
    **dict.fromkeys(("istrain", "istraining"), ("validation", "train")),
    "istest": ("train", "test"),
}
_YES = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
KNOWN = (*_FILE, *_ID, *_LABEL, *_KIND, *_SPLIT, *_SWITCHES)


class Columns(NamedTuple):
    file: int
    label: int
    split: int | None
    headed: bool
    notes: list[str]


def choose_columns(
    table: Table, file_column: str | None, label_column: str | None, split_column: str | None
) -> Columns:
    """The columns that the flags name; the others by their names and values, where only one fits."""
    names = table.header.cells
    headed = not any(map(is_image, names))
    sample = [row.cells for row in islice(table.rows(headed=headed), 200)]
    if not sample:
        raise table.error(table.header.line, "nothing follows the header. Add a row for each image.")
    if len(names) < 2:
        raise table.error(table.header.line, "there is one column. Give a file name and a label, with a comma between.")
    values = [[cell for cell in column if cell] for column in zip(*sample, strict=True)]
    flags = {"--file-column": file_column, "--label-column": label_column, "--split-column": split_column}
    chosen = {flag: _named(table, flag, name) for flag, name in flags.items() if name is not None}
    if len(set(chosen.values())) < len(chosen):
        raise table.error(table.header.line, f"two of {', '.join(chosen)} name the same column. Give each its own.")

    def pick(flag: str, *guesses: list[int]) -> None:
        """Take the first guess that finds anything, provided it finds one column."""
        for guess in () if flag in chosen else guesses:
            free = [column for column in guess if column not in chosen.values()]
            if len(free) > 1:
                options = " or ".join(f"{quoted(names[column])} (column {column + 1})" for column in free[:6])
                raise table.error(table.header.line, f"the {_noun(flag)} could be {options}. Choose with {flag}.")
            if free:
                chosen[flag] = free[0]
                return

    images = [column for column, cells in enumerate(values) if sum(map(is_image, cells)) > len(cells) / 2]
    files = table.matches(*_FILE)
    pick("--file-column", [column for column in files if column in images], images, files, table.matches(*_ID))
    pick("--label-column", table.matches(*_LABEL), table.matches(*_KIND))
    by_value = [column for column, cells in enumerate(values) if cells and all(map(role_of, cells))]
    pick("--split-column", table.matches("split"), by_value, table.matches(*_SWITCHES, "subset", "partition"))
    if "--file-column" in chosen:  # an unnamed column is a data frame's row numbers
        pick("--label-column", [column for column, name in enumerate(names) if name_key(name) and values[column]])
    for flag in ("--file-column", "--label-column"):
        if flag not in chosen:
            raise table.error(
                table.header.line, f"cannot tell which of {table.listing()} is the {_noun(flag)}. Name it with {flag}."
            )

    label = chosen["--label-column"]
    if not table.matches(*KNOWN) and names[label] in values[label]:
        headed = False
    said = (f"the {_noun(flag)} is {public(names[c]) if headed else f'column {c + 1}'}" for flag, c in chosen.items())
    notes = [f"In the CSV, {', '.join(said)}."] if any(flags[flag] is None for flag in chosen) else []
    return Columns(chosen["--file-column"], label, chosen.get("--split-column"), headed, notes)


def split_role(table: Table, column: int, line: int, cell: str) -> Role:
    """What a cell of the split column says."""
    switch = _SWITCHES.get(name_key(table.header.cells[column]))
    if switch and fold(cell) in _YES:
        return switch[_YES[fold(cell)]]
    if role := role_of(cell):
        return role
    raise table.error(
        line, f"{quoted(cell)} is not a split. Write train, val or test, or name another column with --split-column."
    )


def _named(table: Table, flag: str, name: str) -> int:
    names = table.header.cells
    if names.count(name) == 1:
        return names.index(name)
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    column = table.column(name)
    if column is None:
        problem = f"{flag} {quoted(name)} is none of {table.listing()}. Give one of these, or its position from 1."
        raise table.error(table.header.line, problem)
    return column


def _noun(flag: str) -> str:
    return flag.split("-")[2]
