"""The host's processor and memory, as far as this process may use them. Free of torch."""

import contextlib
import os
import platform
import re
import sys
from pathlib import Path

import psutil

from backends.sensors.support import file_text, tool_output

CGROUP = Path("/sys/fs/cgroup")


def _sysctl(name: str) -> str:
    """A value of macOS's kernel, or nothing."""
    return tool_output("sysctl", "-n", name).strip()


def _numbers(*names: str) -> list[int]:
    """From the first control-group file that exists, version 2 or 1. An unset limit gives none."""
    words = next(filter(None, (file_text(CGROUP / name).split() for name in names)), [])
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def cores() -> int:
    """A container sees all of the host's cores but may be allowed only a few."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us") + _numbers("cpu/cpu.cfs_period_us")
    return max(1, min(allowed, quota[0] // quota[1])) if len(quota) == 2 else allowed


def threads(slots: int) -> int:
    """For each of `slots` workers. Arithmetic gains nothing from a core's second hardware thread."""
    return max(1, min(cores(), psutil.cpu_count(logical=False) or cores()) // slots)


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *_numbers("memory.max", "memory/memory.limit_in_bytes")])


def free_memory() -> int:
    """What can be taken without swapping."""
    memory = psutil.virtual_memory()
    free = memory.available
    if sys.platform == "darwin" and (percent := _sysctl("kern.memorystatus_level")).isdigit():
        # macOS keeps RAM full of pages that it would give up. psutil leaves those out, and its own figure does not.
        free = max(free, memory.total * int(percent) // 100)
    if limit := _numbers("memory.max", "memory/memory.limit_in_bytes"):
        usage = file_text(CGROUP / "memory.stat") or file_text(CGROUP / "memory/memory.stat")
        used = sum(map(int, re.findall(r"^(?:anon|shmem|total_rss) (\d+)$", usage, re.MULTILINE)))
        free = min(free, limit[0] - used)
    return max(0, free)


def peak_memory() -> int:
    """The most that this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def descendants(process: psutil.Process) -> list[psutil.Process]:
    """Those to kill along with it. Raises psutil.Error."""
    found = []
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            # On macOS this helper frees the batches that a killed loader had shared, and then ends by itself.
            if not child.name().startswith("torch_shm_manag"):
                found.append(child)
    return found


def processor() -> str:
    if sys.platform == "darwin" and (name := _sysctl("machdep.cpu.brand_string")):
        return name
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            import winreg

            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
                return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    found = re.search(r"^model name\s*:\s*(.+)$", file_text(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1].strip() if found else f"{platform.machine()} CPU"


def features() -> set[str]:
    """Instruction-set extensions, where Linux lists them."""
    found = re.search(r"^(?:flags|Features)\s*:(.*)$", file_text(Path("/proc/cpuinfo")), re.MULTILINE)
    return set(found[1].split()) if found else set()


def has_windows_drivers() -> bool:
    """Linux under WSL2 reaches its GPUs through them too."""
    return sys.platform == "win32" or "microsoft" in platform.release().lower()


def system() -> str:
    if sys.platform == "darwin":
        return f"macOS {platform.mac_ver()[0]}"
    release = platform.release().partition("-")[0]  # a self-built kernel's suffix can name its builder
    in_container = Path("/.dockerenv").exists() or Path("/run/.containerenv").exists()
    return f"{platform.system()} {release}{' (container)' if in_container else ''}"
