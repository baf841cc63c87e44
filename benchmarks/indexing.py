"""Time the indexing of an ImageNet-sized dataset, as class folders and as a CSV, at a tenth and at full size.

    python benchmarks/indexing.py [--entries 1300000] [--dir WHERE]

The images are hard links to a few small JPEGs, in a temporary folder that is removed afterwards.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from insights.datasets.opening import open_dataset

CLASSES = 1000
LINKS_A_FILE = 1000  # NTFS allows 1,023
MAX_SECONDS, MAX_MEGABYTES = 30, 1000


def grow(root: Path, start: int, stop: int) -> None:
    """Add entries to the folders and to both CSV files."""
    with open(root / "exact.csv", "a") as exact, open(root / "loose.csv", "a") as loose:
        if start == 0:
            exact.write("file,label,split\n")
            loose.write("file;label;split\n")
        for number in range(start, stop):
            label = f"n{number // LINKS_A_FILE % CLASSES:08}"
            split = "val" if number % 26 == 25 else "train"
            stem = f"{split}/{label}/{label}_{number}"
            if number == start or number % LINKS_A_FILE == 0:
                for folder in ("train", "val"):
                    (root / folder / label).mkdir(parents=True, exist_ok=True)
                original = f"{root}/{stem}.JPEG"
                Image.new("RGB", (64, 64)).save(original)
            else:
                os.link(original, f"{root}/{stem}.JPEG")
            exact.write(f"{stem}.JPEG,{label},{split}\n")
            loose.write(f"{stem};{label};{split}\n".upper().replace("/", "\\"))


def peak_megabytes() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure(path: Path) -> tuple[int, float, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    index = open_dataset(path)
    found = len(index.train) + len(index.validation or ())
    return found, time.perf_counter() - wall, time.process_time() - cpu, peak_megabytes()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--entries", type=int, default=1_300_000, help="at least 20,000")
    parser.add_argument("--dir", help="where to build the dataset (default: the temporary folder)")
    options = parser.parse_args()
    if options.entries < 20 * LINKS_A_FILE:
        parser.error("--entries must be at least 20,000")
    layouts = {"Class folders": "", "CSV": "exact.csv", "CSV, other case, no extensions": "loose.csv"}
    passed, built = True, 0
    print("| Layout | Entries | Wall s | CPU s | Peak MB |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        for entries in (options.entries // 10, options.entries):
            grow(Path(folder), built, entries)
            built = entries
            for layout, name in layouts.items():
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that each peak is its own
                    found, wall, cpu, peak = fresh.submit(measure, Path(folder, name)).result()
                print(f"| {layout} | {found:,} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)
                passed &= found == entries and wall < MAX_SECONDS and peak < MAX_MEGABYTES
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
