"""Jobs outside a study, such as a refit or a prediction. They climb the same recovery ladder."""

from typing import Any, TypeVar

from hpsearch.config import StudyConfig
from hpsearch.errors import HpsearchError
from hpsearch.messages import Description, Train, TrialJob
from hpsearch.search.assignment import Assignment
from hpsearch.search.history import History
from hpsearch.search.keeper import Ending, Keeper
from hpsearch.search.listener import Activity
from hpsearch.search.running import Invocation
from hpsearch.search.supervisor import Supervisor

AnyJob = TypeVar("AnyJob", bound=TrialJob)


def make_job(
    kind: type[AnyJob], run: Invocation, config: StudyConfig, description: Description, **fields: Any
) -> AnyJob:
    defaults: dict[str, Any] = {"cache": run.work.cache, "device": run.launchers[0].device, "number": 0}
    return kind(config=config, description=description, **defaults | fields)


def assign(run: Invocation, job: Train) -> Assignment:
    def show(activity: Activity) -> None:
        run.listener.working(job.device.label, activity._replace(trial=None))

    return Assignment(job, run.launchers[0], Keeper(History()), run.listener, run.stopping.requested, show)


def supervise(work: Assignment) -> Ending:
    """Raises the job's error, but returns any other ending."""
    try:
        ending = Supervisor(work).run()
    finally:
        work.listener.working(work.job.device.label, None)
    if ending.outcome == "error":
        trace = work.keeper.history.first_traceback.rstrip()
        raise HpsearchError(f"the task raised an error:\n{trace}" if trace else ending.reason)
    return ending


def complete(run: Invocation, job: Train) -> Ending:
    ending = supervise(assign(run, job))
    if ending.outcome != "complete":
        raise HpsearchError(f"the model {ending.outcome.replace('_', ' ')}: {ending.reason}")
    return ending
