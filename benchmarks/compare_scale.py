"""How `compare` grows with the rows of a CSV that has prices, in three shapes of table.

python benchmarks/compare_scale.py
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS = (500, 5000)
FORMATS = {"screen": [], "Markdown": ["--format", "markdown"], "JSON": ["--json"]}
MAIN = Path(__file__).resolve().parents[1] / "main.py"


def write_table(path: Path, devices: int, models: int) -> None:
    lines = ["device,model,dtype,images_per_s,price,price_per_hour,watts"]
    for device in range(devices):
        rent = f"{0.2 + device / 1000:.4f}" if device % 2 else ""
        for model in range(models):
            lines.append(f"Card {device},net{model},FP16,{1000 + device + model},{500 + device},{rent},300")
    path.write_text("\n".join(lines))


def seconds(path: Path, flags: list[str]) -> tuple[float, float]:
    """Wall and CPU time of the whole command."""
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    start = time.perf_counter()
    subprocess.run([sys.executable, MAIN, "compare", path, *flags], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main() -> None:
    print("| Rows | Devices | Workloads | Output | Wall s | CPU s |\n|---:|---:|---:|---|---:|---:|")
    shapes = [(rows, 1) for rows in ROWS] + [(rows // 50, 50) for rows in ROWS] + [(2, rows // 2) for rows in ROWS]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "prices.csv")
        for devices, models in shapes:
            write_table(path, devices, models)
            for name, flags in FORMATS.items():
                wall, cpu = seconds(path, flags)
                print(f"| {devices * models:,} | {devices:,} | {models:,} | {name} | {wall:.1f} | {cpu:.1f} |")


if __name__ == "__main__":
    main()
