"""A worker's life: answer probes, do one task, and turn whatever goes wrong into a reason."""

import traceback

import torch
import torchvision

import backends
from backends.base import Backend, Unavailable
from insights.runner import protocol
from insights.worker import model_cost
from insights.worker.channel import Channel
from insights.worker.data.pipeline import loader_failure
from insights.worker.failure import Failure, summary
from insights.worker.jobs import vision
from insights.worker.measure import measure
from insights.worker.ranks import Alone, Ranks
from insights.worker.rig import Rig
from insights.worker.search import search


def serve(channel: Channel) -> int:
    while isinstance(request := channel.receive(), protocol.Probe):
        channel.send(probe(request.backend))
    assert isinstance(request, protocol.Task)
    try:
        outcome = perform(request, channel)
    except RuntimeError as error:  # a signal handler raises a loader's death, even while its symptom is being explained
        if not (message := loader_failure(error)):
            raise
        outcome = protocol.Failed("crash", message)
    channel.send(outcome)
    return int(isinstance(outcome, protocol.Failed))


def probe(name: str) -> protocol.Found:
    backend = backends.load(name)
    try:
        devices = tuple(backend.devices())
        versions = {"torch": str(torch.__version__), "torchvision": torchvision.__version__} | backend.libraries()
        return protocol.Found(name, devices, versions)
    except Unavailable as reason:
        return protocol.Found(name, reason=str(reason)[:400], install=backend.install, suspicious=reason.suspicious)
    except (Exception, SystemExit) as error:
        trouble = f"Looking for devices raised {summary(error)}."
        return protocol.Found(name, reason=trouble, install=backend.install, suspicious=True)


def perform(task: protocol.Task, channel: Channel) -> protocol.Outcome:
    backend = backends.load(task.device.backend)
    group = Ranks(task, channel) if task.action == "measure" and task.case.ranks else Alone()
    rig = None
    try:
        channel.send(protocol.Stage("Building the model", protocol.START_UP))
        if task.action == "build":
            vision.build(task)
            return protocol.Finished()
        rig = Rig(task, backend, channel, group)
        return search(rig) if task.action == "search" else protocol.Finished(measure(rig))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return group.blame(_explain(error, backend, rig))


def _explain(error: BaseException, backend: Backend, rig: Rig | None) -> protocol.Failed:
    if isinstance(error, Failure):
        return protocol.Failed(error.cause, str(error), error.check, error.ingredient)
    if rig and (message := loader_failure(error)):
        return protocol.Failed("crash", message)
    if rig is None and backend.is_out_of_memory(error):
        return protocol.Failed("memory", "Out of memory before the first step. Close what else uses the device.")
    if rig and rig.is_out_of_memory(error):
        return protocol.Failed("memory", model_cost.out_of_memory(rig.case, rig.survey, rig.free_at_start))
    return protocol.Failed("error", f"{summary(error)}. Run again with --verbose to see where.")
