"""Decode one image to RGB, or say briefly why it cannot be done."""

import contextlib
import functools
import logging
import os
import stat
import warnings
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image

MAX_BYTES = 128 * 2**20
MAX_PIXELS = 100_000_000
# Left to itself Pillow tries every format it knows, and for EPS it starts Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_TOO_LARGE = f"over {MAX_PIXELS // 10**6} megapixels"


class UnreadableImage(Exception):
    """The message is a short reason, without the path."""


def load_image(path: str | bytes) -> Image.Image:
    """The fully decoded image in RGB. Its content decides the format, and transparency is dropped."""
    try:
        with open(path, "rb", opener=_without_waiting) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise UnreadableImage("not an ordinary file")
            if status.st_size == 0:
                raise UnreadableImage("empty file")
            if status.st_size > MAX_BYTES:
                raise UnreadableImage(f"over {MAX_BYTES // 2**20} MiB")
            return _decode(file)
    except FileNotFoundError:
        raise UnreadableImage("missing") from None
    except OSError as error:
        raise UnreadableImage((error.strerror or "cannot be opened").lower()) from None


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))  # a FIFO would wait for a writer


@functools.cache
def _formats() -> tuple[str, ...]:
    """Those of our formats that this Pillow has."""
    Image.init()
    logging.getLogger("PIL").addHandler(logging.NullHandler())  # or its remarks on bad TIFFs go to standard error
    return tuple(name for name in _FORMATS if name in Image.OPEN)


def _decode(file: BinaryIO) -> Image.Image:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            image = Image.open(file, formats=_formats())
            if image.width * image.height <= MAX_PIXELS:
                with _without_stderr() if image.format == "TIFF" else contextlib.nullcontext():
                    image.load()
                return image if image.mode == "RGB" else _to_rgb(image)
            reason = _TOO_LARGE
        except Image.DecompressionBombError:
            reason = _TOO_LARGE
        except Image.UnidentifiedImageError:
            reason = "not an image in a supported format"
        except Exception as error:  # Pillow's decoders raise nearly every kind of error on damaged data
            reason = "truncated" if "truncated" in str(error).lower() else "damaged"
    raise UnreadableImage(reason)


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    """libtiff writes its complaints straight to the descriptor, past Python's warnings."""
    with open(os.dup(2), "wb") as original, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":  # deep greyscale, which `convert` would clip at 255
        values = np.asarray(image)
        if image.mode != "F":
            values = values >> 8
        elif np.nanmax(values) <= 1:
            values = np.rint(values * 255)
        image = Image.fromarray(values.clip(0, 255).astype(np.uint8))
    return image.convert("RGB")
