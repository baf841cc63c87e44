"""What the sensors' tests share. Every sample in them is written for these tests, to the vendor's format."""

import os
from types import SimpleNamespace as Bag

import pytest

from backends.device import Device
from backends.sensors import open_sensor

BUS, OTHER_BUS = "0000:3b:00.0", "0000:c1:00.0"
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs colons in file names, links or a shell script")


def sensor_of(backend, index=0, name="A device", **identity):
    return open_sensor(Device(backend, index, name, "A vendor", 2**30, ("FP32",), **identity))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


def fail(*args):
    raise RuntimeError("not supported")


class Library(Bag):
    """A vendor's module whose handles are dictionaries of answers. A call without an answer fails."""

    def __getattr__(self, name):
        if not name.startswith(self.prefix):
            raise AttributeError(name)
        call = name.removeprefix(self.prefix)
        return lambda handle, *args: handle[(call, *args) if args else call]
