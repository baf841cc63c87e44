import io
import os
import struct

import numpy as np
import pytest
from PIL import Image
from test_folders import posix_only

from insights.datasets.images import MAX_BYTES, UnreadableImage, load_image

pytestmark = pytest.mark.filterwarnings("error")
GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)
CLEAN = Image.fromarray(GREY).convert("RGB")


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def bitmap_claiming(side):
    content = saved(CLEAN, "BMP")
    return content[:18] + struct.pack("<ii", side, side) + content[26:]


KINDS = {
    "jpeg": saved(CLEAN, "JPEG", quality=100),
    "png": saved(CLEAN, "PNG"),
    "greyscale": saved(CLEAN.convert("L"), "JPEG", quality=100),
    "cmyk": saved(CLEAN.convert("CMYK"), "JPEG", quality=100),
    "palette with transparency": saved(Image.fromarray(GREY).convert("P"), "PNG", transparency=bytes(range(256))),
    "rgba": saved(CLEAN.convert("RGBA"), "PNG"),
    "16-bit png": saved(Image.fromarray(GREY.astype(np.uint16) * 257), "PNG"),
    "16-bit big-endian tiff": saved(Image.fromarray((GREY.astype(np.uint16) * 256).astype(">u2")), "TIFF"),
    "float tiff": saved(Image.fromarray(GREY / np.float32(255)), "TIFF"),
    "gif": saved(CLEAN, "GIF"),
}
REFUSED = {
    "empty file": b"",
    "truncated": KINDS["jpeg"][:-40],
    "not an image in a supported format": saved(CLEAN, "EPS"),
    "over 100 megapixels": bitmap_claiming(11_000),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_named_jpeg_gives_the_clean_pixels(tmp_path, kind):
    (tmp_path / "a.JPEG").write_bytes(KINDS[kind])
    image = load_image(os.fsencode(tmp_path / "a.JPEG"))
    assert image.mode == "RGB"
    assert np.abs(np.asarray(image, int) - np.asarray(CLEAN)).max() <= 1


@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_file_is_refused_with_a_short_reason(tmp_path, reason):
    (tmp_path / "a.jpg").write_bytes(REFUSED[reason])
    with pytest.raises(UnreadableImage, match=f"^{reason}$"):
        load_image(str(tmp_path / "a.jpg"))


def test_a_damaged_tiff_prints_nothing(tmp_path, capfd):
    content = saved(CLEAN, "TIFF", compression="tiff_lzw")
    (tmp_path / "a.tif").write_bytes(content[:12] + b"\xff" * 20 + content[32:])
    with pytest.raises(UnreadableImage, match="damaged"):
        load_image(str(tmp_path / "a.tif"))
    os.write(2, b"still open")
    assert capfd.readouterr().err == "still open"


def test_a_missing_or_huge_file_is_refused(tmp_path):
    path = tmp_path / "a.jpg"
    with pytest.raises(UnreadableImage, match=r"^missing$"):
        load_image(str(path))
    path.write_bytes(KINDS["jpeg"])
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(UnreadableImage, match="over 128 MiB"):
        load_image(str(path))


@posix_only
def test_a_fifo_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    with pytest.raises(UnreadableImage, match="not an ordinary file"):
        load_image(str(tmp_path / "a.jpg"))
