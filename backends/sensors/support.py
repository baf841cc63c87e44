"""Ways to ask for a value that give None instead of failing."""

import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

PCI_DEVICES = Path("/sys/bus/pci/devices")
ADMIN_PATH = os.pathsep.join(["/usr/local/sbin", "/usr/sbin"])  # often missing from an ordinary user's PATH


def attempt(call: Callable[..., T], *args: Any) -> T | None:
    try:
        return call(*args)
    except Exception:  # every vendor has exceptions of its own, and none is worth a benchmark
        return None


def number(value: Any, per_unit: float = 1) -> float | None:
    """`value / per_unit`, or None for "N/A" and whatever else is no finite number."""
    parsed = attempt(float, value)
    return parsed / per_unit if parsed is not None and math.isfinite(parsed) else None


def positive(value: Any, per_unit: float = 1) -> float | None:
    """For quantities where drivers write 0 to mean unknown."""
    parsed = number(value, per_unit)
    return parsed if parsed is not None and parsed > 0 else None


def file_text(path: Path) -> str:
    """One of Linux's pseudo-files, or nothing."""
    return attempt(lambda: path.read_text(encoding="utf-8", errors="replace").strip()) or ""


def tool_output(name: str, *args: str, timeout: float = 5) -> str:
    """What a tool printed; nothing when it is missing, fails or hangs."""
    program = shutil.which(name) or shutil.which(name, path=ADMIN_PATH)
    return (program and attempt(_run, [program, *args], timeout)) or ""


def _run(command: list[str], timeout: float) -> str | None:
    # Not subprocess.run with a pipe: that waits without limit for a tool stuck in its driver, or for its children.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL)
        try:
            if process.wait(timeout) != 0:
                return None
        finally:
            process.kill()
            process.wait(1)
        output.seek(0)
        return output.read().decode("utf-8-sig", errors="replace")
