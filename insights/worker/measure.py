"""One case, from any job to its checked blocks."""

from msgspec.structs import replace

from insights.results.result import Result
from insights.worker import check
from insights.worker.failure import Failure
from insights.worker.job import Job
from insights.worker.trial import Trial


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
