"""Temperature, power and clocks, read outside the timed process and without torch.

A backend has sensors when this package has a module of its name with `connect(device) -> Sensor | None`.
"""

from importlib import import_module

from backends.device import Device
from backends.sensors.base import Reading, Sensor
from backends.sensors.support import attempt


def open_sensor(device: Device) -> Sensor | None:
    """The device's sensors, or None when there is no source or the device cannot be told from its neighbours."""
    sensor = attempt(lambda: import_module(f"{__name__}.{device.backend}").connect(device))
    return None if sensor is None else _Guarded(sensor)


class _Guarded(Sensor):
    """Keeps the promise never to raise in one place, whatever a vendor's module overlooks."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._closed = False
        self.interval = sensor.interval

    def read(self) -> Reading:
        # A vendor's handles dangle once its library is shut down.
        return Reading() if self._closed else attempt(self._sensor.read) or Reading()

    def driver(self) -> str | None:
        return None if self._closed else attempt(self._sensor.driver)

    def close(self) -> None:
        # Libraries count their users, so a second shutdown would end another device's readings.
        if not self._closed:
            self._closed = True
            attempt(self._sensor.close)
