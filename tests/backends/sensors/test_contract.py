"""What holds for every sensor."""

import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace as Bag

import psutil
import pytest
from sensing import BUS, fail, sensor_of, write

from backends.sensors import Reading
from backends.sensors.support import tool_output


@pytest.mark.parametrize("backend", ["tpu", "base", ""])
def test_a_backend_without_a_module_has_no_sensors(backend):
    assert sensor_of(backend) is None


def test_a_new_vendor_needs_only_a_module_and_its_errors_stay_inside(monkeypatch):
    broken = Bag(interval=7, read=fail, driver=fail, close=fail)
    monkeypatch.setitem(sys.modules, "backends.sensors.acme", Bag(connect=lambda device: broken))
    sensor = sensor_of("acme")
    assert (sensor.interval, sensor.read(), sensor.driver(), sensor.close()) == (7, Reading(), None, None)


def test_opening_sensors_prints_nothing_and_imports_neither_torch_nor_insights(tmp_path):
    write(tmp_path, {"amdsmi.py": "print('no shared library')\nraise KeyError('library')"})
    script = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
from backends.device import Device
from backends.sensors import open_sensor
for backend in ("cuda", "rocm", "xpu", "npu", "mps", "cpu"):
    sensor = open_sensor(Device(backend, 0, "", "", 1, (), bus="ffff:ff:00.0"))
assert sensor.read() and not {{"torch", "insights"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("script", "expected"),
    [(r"import os; os.write(1, b'41 \xb0C'); os.write(2, b'noise')", "41 \ufffdC"), ("print(1); 1 / 0", "")],
)
def test_a_tool_may_print_any_bytes_but_must_succeed(script, expected, capfd):
    assert tool_output(sys.executable, "-S", "-c", script) == expected
    assert capfd.readouterr() == ("", "")


def test_a_missing_tool_gives_nothing():
    assert tool_output("no-such-smi") == ""


def test_a_hanging_tool_is_ended():
    others = set(psutil.Process().children())
    start = time.monotonic()
    assert tool_output(sys.executable, "-S", "-c", "import time; time.sleep(60)", timeout=0.1) == ""
    assert time.monotonic() - start < 10
    assert set(psutil.Process().children()) <= others


@pytest.mark.parametrize("backend", ["xpu", "npu", "mps"])
def test_a_device_without_its_tools_has_no_sensors(backend, tools, pci):
    assert sensor_of(backend, bus=BUS) is None
