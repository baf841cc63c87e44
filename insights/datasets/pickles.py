"""Read CIFAR's pickles so that nothing in them is imported or called.

A call to one of the few names that they need is only recorded, and `as_array` reads NumPy's from the record.
"""

import io
import pickle
import pickletools
from dataclasses import dataclass
from typing import Any

import numpy as np

_ARRAYS = ("multiarray._reconstruct", "multiarray.scalar", "numeric._frombuffer")
_NAMES = {"numpy.ndarray", "numpy.dtype", "_codecs.encode", "__builtin__.bytes", "builtins.bytes"}
_NAMES |= {f"numpy.{core}.{name}" for core in ("core", "_core") for name in _ARRAYS}
_INTEGERS = {f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}


class ForbiddenPickle(ValueError):
    """The pickle asks for more than plain data and arrays."""


@dataclass(eq=False, repr=False)
class _Call:
    name: str
    arguments: Any
    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _NAMES:
            raise ForbiddenPickle(ascii(f"{module}.{name}"[:60]))
        return lambda *arguments: _Call(name, arguments)


def read_pickle(data: bytes) -> dict[str, Any]:
    """The pickled dictionary, with text for every key. Damage raises ValueError, TypeError or LookupError."""
    # The loader reserves whatever a length or a memo's slot asks for, so those are held to the file's size first.
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(data):
            raise ValueError("it asks for more than it holds")
    try:
        return {as_text(key): value for key, value in _Unpickler(io.BytesIO(data), encoding="bytes").load().items()}
    except (pickle.UnpicklingError, AttributeError, EOFError) as error:
        raise ValueError(error) from None


def as_text(value: Any) -> str:
    """A key or a class name, however this pickle's Python wrote it."""
    raw = value.arguments[0] if isinstance(value, _Call) and value.name == "encode" else value
    if not isinstance(raw, str | bytes) or len(raw) > 200:
        raise TypeError("not a name")
    return raw if isinstance(raw, str) else raw.decode("latin-1")


def as_array(value: Any) -> np.ndarray:
    """A pickled NumPy array of integers, or a flat list of integers."""
    if isinstance(value, list):
        return np.array([item if isinstance(item, int) else _scalar(item) for item in value], dtype=np.int64)
    if isinstance(value, _Call) and value.name == "_reconstruct":
        _, shape, dtype, by_column, raw = value.state
    elif isinstance(value, _Call) and value.name == "_frombuffer":
        raw, dtype, shape, order = value.arguments
        by_column = order == "F"
    else:
        raise TypeError("not an array")
    if not all(isinstance(size, int) for size in shape):
        raise TypeError("not a shape")
    return np.frombuffer(_as_bytes(raw), _dtype(dtype)).reshape(shape, order="F" if by_column else "C")


def _scalar(value: Any) -> int:
    if not isinstance(value, _Call) or value.name != "scalar":
        raise TypeError("not an integer")
    dtype, raw = value.arguments
    return int.from_bytes(as_text(raw).encode("latin-1"), "big" if _dtype(dtype)[0] == ">" else "little")


def _dtype(value: Any) -> str:
    if not isinstance(value, _Call) or as_text(value.arguments[0]) not in _INTEGERS:
        raise TypeError("not an integer type")
    return (">" if as_text(value.state[1]) == ">" else "<") + as_text(value.arguments[0])


def _as_bytes(value: Any) -> bytes | bytearray:
    if isinstance(value, _Call):  # how Python 3 writes bytes for Python 2 to read
        value = value.arguments[0] if value.arguments else b""
    if not isinstance(value, str | bytes | bytearray):
        raise TypeError("not bytes")
    return value.encode("latin-1") if isinstance(value, str) else value
