"""Jobs outside a study, such as a refit or a prediction. They climb the same recovery ladder."""

from typing import Any, TypeVar

from hpsearch.config import StudyConfig
from hpsearch.errors import HpsearchError
from hpsearch.messages import Description, Train, TrialJob
from hpsearch.search.history import History
from hpsearch.search.listener import Activity
from hpsearch.search.running import Invocation
from hpsearch.search.supervisor import Ending, Keeper, Supervisor

AnyJob = TypeVar("AnyJob", bound=TrialJob)


def make_job(
    kind: type[AnyJob], run: Invocation, config: StudyConfig, description: Description, **fields: Any
) -> AnyJob:
    defaults: dict[str, Any] = {"cache": run.work.cache, "device": run.launchers[0].device, "number": 0}
    return kind(config=config, description=description, **defaults | fields)


def supervise(run: Invocation, job: Train, history: History | None = None) -> Ending:
    """Raises the job's error, but returns any other ending."""
    history, label = history or History(), job.device.label

    def show(activity: Activity) -> None:
        run.listener.working(label, activity._replace(trial=None))

    try:
        ending = Supervisor(
            job, run.launchers[0], Keeper(history), run.listener, run.stopping.requested, show
        ).run()
    finally:
        run.listener.working(label, None)
    if ending.outcome == "error":
        trace = history.first_traceback.rstrip()
        raise HpsearchError(f"the task raised an error:\n{trace}" if trace else ending.reason)
    return ending


def complete(run: Invocation, job: Train) -> Ending:
    ending = supervise(run, job)
    if ending.outcome != "complete":
        raise HpsearchError(f"the model {ending.outcome.replace('_', ' ')}: {ending.reason}")
    return ending
