"""A worker's life: answer probes, do one task, and turn whatever goes wrong into a reason."""

import pkgutil
import signal
import sys
import traceback

import torch
import torchvision
from msgspec.structs import replace

import backends
from backends.base import Backend, Unavailable
from insights.results.result import Result
from insights.runner import protocol
from insights.worker import check
from insights.worker.channel import Channel
from insights.worker.context import Context
from insights.worker.data.pipeline import loader_failure
from insights.worker.failure import Failure, is_out_of_memory, summary
from insights.worker.job import Job
from insights.worker.jobs import vision
from insights.worker.ranks import Alone, Ranks
from insights.worker.search import search
from insights.worker.timing import note_resumption
from insights.worker.trial import Trial


def serve(channel: Channel) -> int:
    if sys.platform != "win32":
        signal.signal(signal.SIGCONT, note_resumption)
    while isinstance(request := channel.receive(), protocol.Probe | protocol.ListModels):
        if isinstance(request, protocol.Probe):
            channel.send(probe(request.backend))
        else:
            channel.send(protocol.Models(tuple(vision.list_models(request.library))))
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
    job = None
    try:
        kind: type[Job] = pkgutil.resolve_name((task.case.mode == "train" and task.spec.training_job) or task.spec.job)
        if task.action == "build":
            channel.send(protocol.Stage("Building the model", protocol.START_UP))
            return kind.validate(task)
        context = Context(task, backend, channel, group)
        context.stage("Building the model", protocol.START_UP)
        job = kind(context)
        return search(job) if task.action == "search" else protocol.Finished(measure(job))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return group.blame(_explain(error, backend, job))


def measure(job: Job) -> Result:
    """The result, less its blocks: those are sent as they are timed."""
    context = job.context
    settings = job.prepare()
    draft = replace(
        context.task.draft,
        devices=context.group.devices(context.task.draft.devices),
        workload=replace(job.workload, version=context.spec.version if context.spec.defines(context.case) else None),
        settings=settings,
    )
    try:
        result = job.run(Trial(job), draft)
        # Afterwards, since the classic tier allows no warm-up, and a device is likelier to be wrong when it is hot.
        errors = check.verify(job)
    except Failure as failure:
        if failure.failed.check and settings.graph:
            check.blame_replay(job)
        raise
    if errors and result.check:
        result = replace(result, check=replace(result.check, reference=errors, batch=result.batch))
    result = job.extend(result)
    context.group.leave()
    return replace(result, warnings=tuple(context.warnings))


def _explain(error: BaseException, backend: Backend, job: Job | None) -> protocol.Failed:
    if isinstance(error, Failure):
        return error.failed
    if job and (message := loader_failure(error)):
        return protocol.Failed("crash", message)
    if is_out_of_memory(error, backend):
        early = "Out of memory before the first step. Close what else uses the device."
        return protocol.Failed("memory", job.out_of_memory() if job else early)
    return protocol.Failed("error", f"{summary(error)}. Run again with --verbose to see where.")
