"""Walking a dataset's tree of folders, with its links."""

import os
from pathlib import Path

from insights.datasets.assemble import Groups
from insights.datasets.disk import Listing, Tally, list_folder
from insights.datasets.names import is_image


class Walk:
    """Lists a tree. Folders are named by prefixes: relative to the root, and empty or ending in a slash."""

    def __init__(self, root: Path, tally: Tally) -> None:
        self.root = root
        self.missing: list[str] = []
        self.loose: list[str] = []
        self.others: list[str] = []
        self.notes: list[str] = []
        self.tally = tally
        self._listings: dict[str, Listing] = {}
        # A link to one of these is a loop, or would pour other classes into the class that holds it.
        self._upper = {os.path.realpath(above) for start in (root, root.resolve()) for above in start.parents}

    def listing(self, prefix: str) -> Listing:
        """A folder at or above the level of the classes, less the links that lead back up."""
        if prefix not in self._listings:
            self._upper.add(self._real(prefix))
            listing = list_folder(self.root / prefix, self.tally)
            folders = [name for name in listing.folders if self._real(prefix + name) not in self._upper]
            self._listings[prefix] = listing._replace(folders=folders)
        return self._listings[prefix]

    def classes(self, prefix: str) -> Groups:
        listing = self.listing(prefix)
        self.loose += [prefix + name for name in listing.files if is_image(name)]
        self.note_dangling(prefix, listing)
        barred = self._upper | {self._real(prefix + name) for name in listing.folders}
        return {name: self._images(f"{prefix}{name}/", barred) for name in listing.folders}

    def other_files(self) -> list[str]:
        """Every file seen that is no image, inside the classes or above them."""
        above = (prefix + name for prefix, listing in self._listings.items() for name in listing.files)
        return sorted({path for path in above if not is_image(path)}.union(self.others))

    def note_dangling(self, prefix: str, listing: Listing) -> None:
        """Count the broken links that stood for an image or a folder."""
        self.missing += [prefix + name for name in listing.dangling if is_image(name) or "." not in name]

    def _images(self, start: str, barred: set[str]) -> list[str]:
        images: list[str] = []
        pending, visited = [start], set()
        while pending:
            prefix = pending.pop()
            listing = self._listings.get(prefix) or list_folder(self.root / prefix, self.tally)
            for name in listing.files:
                (images if is_image(name) else self.others).append(prefix + name)
            self.note_dangling(prefix, listing)
            for name in listing.folders:
                real = self._real(prefix + name)
                if real not in barred and real not in visited:
                    visited.add(real)
                    pending.append(f"{prefix}{name}/")
        return images

    def _real(self, prefix: str) -> str:
        return os.path.realpath(self.root / prefix)
