"""Imports go one way, and only `backends` knows a vendor."""

import ast
import re
from functools import cache
from pathlib import Path

from driving import ROOT

import backends
from insights import workloads

FILES = sorted(path.relative_to(ROOT) for folder in ("insights", "backends") for path in (ROOT / folder).rglob("*.py"))
# Each part of `insights` may import only those before it. Nothing imports the worker.
LAYERS = [
    "errors",
    "text",
    "decoding",
    "results",
    "workloads",
    "tables",
    "datasets",
    "leaderboard",
    "analysis",
    "inputs",
]
LAYERS += ["runner", "api", "views", "cli", "worker"]


@cache
def tree(path):
    return ast.parse((ROOT / path).read_text(encoding="utf-8"))


def imports(path):
    for node in ast.walk(tree(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level < 2, f"{path} has a relative import that leaves its package"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offenders(is_forbidden):
    return [f"{path}: {name}" for path in FILES for name in imports(path) if is_forbidden(path.parts, name.split("."))]


def test_imports_go_one_way():
    def upwards(place, name):
        own, other = place[1].removesuffix(".py") if place[0] == "insights" else None, name[1:2]
        return name[0] == "insights" and own in LAYERS and other[0] in LAYERS[LAYERS.index(own) + 1 :]

    assert offenders(upwards) == []


def test_backends_never_import_insights():
    assert offenders(lambda place, name: place[0] == "backends" and name[0] == "insights") == []


def test_the_layers_that_read_results_import_no_backend():
    readers = LAYERS[: LAYERS.index("runner")]
    assert offenders(lambda place, name: place[-2:][0] in readers and name[0] == "backends") == []


def test_only_workers_and_vendors_files_import_torch():
    def may(place):
        vendors = {f"{name}.py" for name in (*backends.REGISTRY, "base")}
        return place[:2] == ("insights", "worker") or (place[0] == "backends" and place[1] in vendors)

    assert offenders(lambda place, name: name[0] in ("torch", "torchvision", "timm", "triton") and not may(place)) == []


def test_only_the_reader_of_a_hub_configuration_imports_a_network_client():
    clients = {"requests", "httpx", "http", "ftplib", "smtplib", "huggingface_hub"}
    found = offenders(lambda place, name: name[0] in clients or name[:2] == ["urllib", "request"])
    assert {Path(each.rpartition(":")[0]).name for each in found} == {"hf_config.py"}


def test_no_vendor_is_named_outside_backends():
    vendors = "|".join(word for name, maker in backends.REGISTRY.items() if name != "cpu" for word in (name, maker))
    exempt = ("leaderboard", "device_names.py")  # it lists the words that people leave out of a device's name
    ours = [path for path in FILES if path.parts[0] == "insights" and path.parts[1:] != exempt]
    for path, node in [(file, node) for file in ours for node in ast.walk(tree(file))]:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            assert not re.fullmatch(vendors, node.value, re.IGNORECASE), f"{path}:{node.lineno}"
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "torch":
            assert node.attr not in backends.REGISTRY, f"{path}:{node.lineno}"


def test_one_loop_reads_the_clock_and_one_step_descends():
    def holders(words):
        sources = (path for path in FILES if path.parts[:2] == ("insights", "worker"))
        return [path.name for path in sources if words in (ROOT / path).read_text(encoding="utf-8")]

    assert (holders("perf_counter"), holders("optimizer.step(")) == (["timing.py"], ["step.py"])


def test_no_name_means_two_types():
    names = [node.name for path in FILES for node in tree(path).body if isinstance(node, ast.ClassDef)]
    assert [name for name in names if names.count(name) > 1] == []


def test_only_a_workloads_own_files_name_it():
    ours = {name for name, _ in workloads.SPECS}
    for path in (path for path in FILES if "workloads" not in path.parts):
        assert not [node for node in ast.walk(tree(path)) if getattr(node, "value", None) in tuple(ours)], path
