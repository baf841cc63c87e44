"""The installed command."""

import os
import subprocess
import sys

from driving import ROOT

START = [sys.executable, "-c", "import sys, insights_bench; sys.exit(insights_bench.main())", "--version"]


def started(folder, *path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run(START, cwd=folder, env=environment, capture_output=True, text=True)


def test_beside_red_hats_package_of_the_same_name_it_says_to_use_another_environment(tmp_path):
    theirs = tmp_path / "site-packages"
    (theirs / "insights").mkdir(parents=True)
    (theirs / "insights" / "__init__.py").write_text("raise SystemExit('theirs ran')")
    (theirs / "insights_core-3.6.0.dist-info").mkdir()
    clash = started(tmp_path, theirs, ROOT)
    assert clash.returncode == 2 and clash.stderr.count("\n") == 1 and "separate virtual environment" in clash.stderr
    assert started(tmp_path, ROOT).stdout.startswith("Insights ")
