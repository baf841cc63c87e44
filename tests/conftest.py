import os

import pytest

# Tests run side by side, and OpenMP's idle threads would otherwise spin on each other's cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# Some two hundred processes import our source, and each would compile it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def command(tmp_path):
    """Starts the real command line in a folder of its own, and afterwards fails the test if a process is left."""
    from driving import Commands

    commands = Commands(tmp_path)
    yield commands
    assert commands.close() == []


@pytest.fixture
def planning(monkeypatch, tmp_path, capsys):
    """Runs a command that measures nothing in this process, which spares a worker's import of torch."""
    from insights.cli import main
    from insights.worker.jobs.vision import list_models
    from insights.worker.serve import probe

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("insights.runner.discover._ask", lambda pool, name, timeout: probe(name))
    monkeypatch.setattr("insights.runner.discover.list_models", lambda pool, timeout, library: list_models(library))
    return lambda *words: (main(words), "".join(capsys.readouterr()))


@pytest.fixture
def photos(tmp_path):
    """Three classes that differ in colour, with 30 training and 10 validation images each."""
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    for split, count in (("train", 30), ("val", 10)):
        for channel, name in enumerate(("red", "green", "blue")):
            folder = tmp_path / "photos" / split / name
            folder.mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(90, size=(40, 48, 3), dtype=np.uint8)
                pixels[..., channel] += 160
                Image.fromarray(pixels).save(folder / f"{number}.jpg")
    return tmp_path / "photos"
