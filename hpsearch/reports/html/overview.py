"""This page of the dashboard shows what is going on in a study, and what has gone wrong."""

from optuna.trial import FrozenTrial

from hpsearch.config.space import show_params
from hpsearch.reports import status, wording
from hpsearch.reports.html import figures
from hpsearch.reports.html.page import template
from hpsearch.storage.status import Status, status_of
from hpsearch.storage.studies import StoredStudy
from hpsearch.util.units import format_size

_MOST_CURVES, _MOST_LISTED = 10, 50


def render(stored: StoredStudy, study_id: int) -> str:
    running = [trial for trial in stored.trials if status_of(trial) == Status.RUNNING]
    drawn = [*running[:_MOST_CURVES], *stored.ranking()[:1]] if running else figures.leaders(stored)
    plots = {
        "curves": figures.curves(stored, drawn, []),
        "repeats": figures.repeats(stored),
    } | figures.logged(stored, drawn)
    groups = {
        "Recovered": [trial for trial in stored.trials if wording.survived(trial)],
        "Marked": [trial for trial in stored.trials if wording.mark(trial)],
        "Did not fit": _ended_as(stored, "does_not_fit"),
        "Failed or diverged": _ended_as(stored, "error", "diverged"),
    }
    return template("overview.html").render(
        stored=stored,
        definition=stored.definition,
        study_id=study_id,
        liveness=status.liveness(stored) if stored.is_ours else "This study is Optuna's own.",
        workers=_workers(stored),
        is_running=bool(running),
        plots={name: plot for name, plot in plots.items() if plot},
        groups={name: (len(trials), trials[-_MOST_LISTED:]) for name, trials in groups.items()},
    )


def _ended_as(stored: StoredStudy, *outcomes: str) -> list[FrozenTrial]:
    return [trial for trial in stored.trials if status_of(trial) in outcomes]


def _workers(stored: StoredStudy) -> list[list[str]]:
    rows = [["Worker", "Host", "Device", "Trial", "Progress", "Latest value", "Parameters"]]
    for worker in stored.workers:
        trials = [] if worker.trial is None else stored.trials[worker.trial :][:1]
        latest = [value for trial in trials for _, value in sorted(trial.intermediate_values.items())[-1:]]
        rows.append(
            [
                worker.id,
                worker.host,
                f"{worker.device}, {format_size(worker.capacity)}",
                "".join(str(trial.number) for trial in trials),
                status.doing(stored, worker),
                "".join(f"{value:.4g}" for value in latest),
                "".join(show_params(trial.params) for trial in trials),
            ]
        )
    return rows
