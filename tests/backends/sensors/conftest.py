import pytest

from backends.sensors import mps, npu, rocm, xpu_smi, xpu_sysfs


@pytest.fixture
def tools(monkeypatch):
    """What each command line prints; the others are missing."""
    outputs = {}
    for module in (mps, npu, xpu_smi):
        monkeypatch.setattr(module, "tool_output", lambda *words, **_: outputs.get(" ".join(words), ""))
    return outputs


@pytest.fixture
def pci(tmp_path, monkeypatch):
    for module in (rocm, xpu_sysfs):
        monkeypatch.setattr(module, "PCI_DEVICES", tmp_path)
    return tmp_path
