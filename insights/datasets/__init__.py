"""Recognise a user's dataset from its path and list what it holds. The dataset is only read."""

import os
from collections.abc import Callable
from pathlib import Path

from insights.datasets.cifar import find_cifar, is_archive, read_cifar
from insights.datasets.disk import Tally
from insights.datasets.folders import index_folders
from insights.datasets.index import Index, Split, display_name
from insights.datasets.manifest import index_manifest
from insights.datasets.names import is_image
from insights.errors import UsageError

__all__ = ["Index", "Split", "display_name", "open_dataset"]

_ACCEPTED = "Give --data a folder of class folders, CIFAR-10 or CIFAR-100, or a CSV of file names and labels."


def open_dataset(
    path: Path,
    *,
    file_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    image_root: Path | None = None,
    encoding: str | None = None,
    progress: Callable[[int], None] = lambda seen: None,
) -> Index:
    """Index class folders, CIFAR or a CSV. `progress` is called now and then with the entries seen so far."""
    path = Path(os.path.abspath(os.path.expanduser(path)))
    if not os.path.exists(path):
        raise UsageError(f"{path} does not exist or cannot be reached. {_ACCEPTED}")
    tally = Tally(progress)
    is_folder = path.is_dir()
    cifar = find_cifar(path) if is_folder else path if is_archive(path) else None
    if cifar or is_folder:
        flags = {
            "--file-column": file_column,
            "--label-column": label_column,
            "--split-column": split_column,
            "--image-root": image_root,
        }
        for flag, value in flags.items():
            if value is not None:
                raise UsageError(f"{flag} goes with a CSV, and {path} is not one. Give --data the CSV, or drop {flag}.")
        index = read_cifar(cifar, tally) if cifar else index_folders(path, tally)
    elif is_image(path.name) or path.suffix.lower() in (".zip", ".rar", ".7z", ".xz", ".bz2"):
        kind = "a single image" if is_image(path.name) else "an archive that has to be unpacked first"
        raise UsageError(f"{path} is {kind}. {_ACCEPTED}")
    else:
        index = index_manifest(path, file_column, label_column, split_column, image_root, tally)
    progress(tally.seen)
    return index
