"""Insights, a deep-learning hardware benchmark. docs/python.md describes the names below; all others are internal."""

import importlib
from typing import TYPE_CHECKING, Any

from insights.errors import RunError, UsageError

if TYPE_CHECKING:
    from insights.api.comparing import compare, load
    from insights.api.fleets import fleet
    from insights.api.measuring import devices, health, run

__version__ = "0.2.0"
__all__ = ["RunError", "UsageError", "compare", "devices", "fleet", "health", "load", "run"]

_MODULES = {"compare": "comparing", "load": "comparing", "fleet": "fleets"}
_MODULES |= dict.fromkeys(("devices", "health", "run"), "measuring")


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that a command pays only for what it needs."""
    if name not in _MODULES:
        raise AttributeError(f"module 'insights' has no attribute {name!r}")
    return getattr(importlib.import_module(f"insights.api.{_MODULES[name]}"), name)
