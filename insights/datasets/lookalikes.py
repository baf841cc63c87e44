"""Folders that stand where classes would, but are something else."""

import posixpath
from collections.abc import Iterator

from insights.datasets.assemble import Groups
from insights.datasets.names import public, role_in, some, words

_IMAGES = {"image", "images", "img", "imgs", "rgb", "train"}
_TARGETS = {"mask", "masks", "label", "labels", "annotation", "annotations", "ann", "segmentation", "segmentations"}
_TARGETS |= {"gt", "truth", "groundtruth", "trimaps", "depth"}
_MOST_PARTS = 6  # among more folders, `images` and `labels` may well be two classes


def not_classes(groups: Groups) -> str:
    """What these folders are instead, and what to do; or nothing."""
    filled = [name for name, paths in groups.items() if paths]
    images = [name for name in filled if _IMAGES & set(words(name)) and not _TARGETS & set(words(name))]
    targets = [name for name in (filled if len(filled) > 1 else groups) if _TARGETS & set(words(name))]
    if len(groups) > _MOST_PARTS or not images:
        return ""
    if targets and len(images + targets) > len(filled) / 2:
        return (
            f"has {public(images[0])}/ beside {public(targets[0])}/, so it looks like a segmentation or detection set. "
            "Training needs one class an image: give --data a folder of class folders, or a CSV of files and labels."
        )
    if len(filled) == 1:
        return (
            f"has images only in {public(images[0])}/, which is no class. "
            "Give --data that folder if it holds class folders, or else a CSV of files and labels."
        )
    return ""


def doubts(groups: Groups) -> Iterator[str]:
    """Classes that all hold the same folders may be splits or versions, or just be sorted by year."""
    below = [_folders(paths) for paths in groups.values() if paths]
    shared = sorted(set.intersection(*below)) if len(below) > 1 else []
    if "" in shared or len(shared) < 2:
        return
    if all(map(role_in, shared)):
        yield f"Each class holds {some(shared)}, and all is trained on. To validate, put the splits on top."
    else:
        yield (
            f"{some(list(groups))} are taken for classes, but each holds the folders {some(shared)}. "
            "If those are the classes, give --data the one folder to train on, or name them train and val."
        )


def _folders(paths: list[str]) -> set[str]:
    """The folders among which these images first divide. Empty text stands for images outside them."""
    parents = {path.rpartition("/")[0] for path in paths}
    start = len(posixpath.commonpath(list(parents))) + 1
    return {parent[start:].partition("/")[0] for parent in parents}
