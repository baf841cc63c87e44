"""A CSV of file names and labels, with an optional split column."""

import re
from collections import defaultdict
from pathlib import Path

from insights.datasets.assemble import Groups, assemble
from insights.datasets.columns import KNOWN, Columns, choose_columns, split_role
from insights.datasets.disk import Tally
from insights.datasets.index import Index
from insights.datasets.locate import Locator
from insights.datasets.names import Role, fold, some
from insights.errors import UsageError
from insights.tables.reader import Table, quoted, read_table

MAX_BYTES = 512 * 2**20
# What data frames and spreadsheets write for no value. `None` and `NA` are not here, as they can be classes.
_NO_LABEL = {"", "nan", "NaN", "n/a", "N/A", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?"}


def index_manifest(
    path: Path,
    file_column: str | None,
    label_column: str | None,
    split_column: str | None,
    image_root: Path | None,
    tally: Tally,
) -> Index:
    table = read_table(path, [*KNOWN, *filter(None, (file_column, label_column, split_column))], MAX_BYTES)
    columns = choose_columns(table, file_column, label_column, split_column)
    locator = Locator(path, image_root)
    notes = list(columns.notes)
    listed = _merge_labels(_read_rows(table, columns, tally, notes))

    held_out: Role = "validation" if listed["validation"] or not listed["test"] else "test"
    if listed["test"]:
        notes.append("The test rows serve for validation." if held_out == "test" else "The test rows are left out.")
    if not listed["train"] and listed[held_out]:
        raise UsageError(f"{path} has no training rows. Mark some as train in the split column.")
    if len(listed["train"]) > 100 and all(len(names) == 1 for names in listed["train"].values()):
        name = quoted(table.header.cells[columns.label])
        raise UsageError(f"{path}: no two rows agree under {name}. Name the column of classes with --label-column.")

    train = locator.locate(listed.pop("train"), "train", tally)
    validation = locator.locate(listed.pop(held_out), held_out, tally)
    root, missing, notes = locator.root, locator.missing, notes + locator.notes
    del locator  # its listings take as much memory as the paths
    return assemble("csv", path, root, train, validation, missing, notes)


def _read_rows(table: Table, columns: Columns, tally: Tally, notes: list[str]) -> dict[tuple[Role, str], list[str]]:
    """The file names under each split and spelling of a label."""
    listed: dict[tuple[Role, str], list[str]] = defaultdict(list)
    roles: dict[str, Role] = {}
    incomplete = []
    role: Role = "train"
    for line, cells in table.rows(headed=columns.headed):
        tally.add()
        name, label = cells[columns.file], cells[columns.label]
        if not name or label in _NO_LABEL:
            incomplete.append(str(line))
            continue
        if columns.split is not None:
            cell = cells[columns.split]
            if cell not in roles:
                roles[cell] = split_role(table, columns.split, line, cell)
            role = roles[cell]
        listed[role, label].append(name)
    if not listed:
        raise UsageError(f"{table.path}: no row has both a file name and a label. Fill in the labels.")
    if incomplete:
        notes.append(f"Rows without a file name or a label are left out: {some(incomplete)}.")
    return listed


def _merge_labels(listed: dict[tuple[Role, str], list[str]]) -> dict[Role, Groups]:
    """Join labels that differ only in case or spacing, or as 3 and 3.0 do, under their commonest spelling."""
    merged: dict[Role, Groups] = {"train": {}, "validation": {}, "test": {}}
    spellings: dict[str, str] = {}
    for (role, label), names in sorted(listed.items(), key=lambda item: (-len(item[1]), item[0])):
        label = re.sub(r"^(-?\d+)[.,]00?$", r"\1", " ".join(label.split()))
        merged[role].setdefault(spellings.setdefault(fold(label), label), []).extend(names)
    return merged
