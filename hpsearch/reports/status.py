"""This module says where a study stands."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from hpsearch.config.space import show
from hpsearch.paths import WorkFolder
from hpsearch.reports import gain, tables, wording
from hpsearch.search.curves import Curve, epochs_done
from hpsearch.search.scheduling import pruning
from hpsearch.search.scheduling.scheduler import Next, StudyView
from hpsearch.storage.database import Database
from hpsearch.storage.status import Status, is_shelved, status_of
from hpsearch.storage.studies import Mirrors, StoredStudy, find
from hpsearch.storage.workers import WorkerRecord
from hpsearch.util.text import one_line
from hpsearch.util.units import MB, count, format_duration, format_size

_FOLLOW_SECONDS = 2
_LATEST = 5  # This many of the latest trials are shown.


def as_json(stored: StoredStudy, work: WorkFolder) -> dict[str, Any]:
    definition, is_several = stored.definition, bool(stored.definition.description.further_goals)
    best = None if is_several else next(iter(stored.ranking()), None)
    gained = gain.over_first_guess(stored)
    return {
        "name": stored.name,
        "metric": definition.description.metric,
        "direction": definition.description.direction,
        "labels": definition.description.labels,
        "trials": definition.total_trials,
        "finished": wording.finished_count(stored.trials),
        "outcomes": dict(Counter(map(status_of, stored.trials))),
        "best": best
        and {
            "number": best.number,
            **tables.finite(stored.ranked.estimate()._asdict()),
            "params": stored.params(best),
            "folder": str(stored.folder(work).trial(best.number).user_files) if stored.is_ours else None,
            "answer_may_differ": best.user_attrs.get("answer_may_differ"),
        },
        "goals": definition.description.goals,
        "pareto_front": [
            {"number": trial.number, "values": tables.finite(trial.values), "params": stored.params(trial)}
            for trial in stored.front()
        ],
        "total_epochs": definition.total_epochs,
        "epochs": round(epochs_done(stored.trials, definition), 3),
        "gain": gained and tables.finite(gained._asdict() | {"beyond_noise": gained.beyond_noise}),
        "workers": [worker._asdict() for worker in stored.workers],
    }


def as_text(
    stored: StoredStudy, work: WorkFolder, with_workers: bool = True, with_latest: bool = False
) -> str:
    definition = stored.definition
    lines = [f"Study {stored.name}: {wording.tally(stored)}"]
    if definition.description.further_goals and (front := stored.front()):
        lines += [f"The Pareto front has {count(len(front), 'trial')}:", tables.as_front(stored, front)]
    for best in [] if definition.description.further_goals else stored.ranking()[:1]:
        found = stored.ranked.estimate()
        lines.append(
            f"Best trial: {best.number}, {wording.metric_name(definition)} {wording.estimate(found)}"
        )
        lines += [one_line(f"  {name} = {show(_rounded(stored.params(best)[name]))}") for name in best.params]
        lines += filter(None, [wording.spread(found)])
        if stored.is_ours and (files := stored.folder(work).trial(best.number)).has_user_files():
            lines.append(f"Its files are in {files.user_files}")
        lines += [f"This trial is marked: {wording.mark(best)}."] if wording.mark(best) else []
    lines += filter(None, [gain.in_words(stored)])
    if others := sum(bool(wording.mark(trial)) for trial in stored.ranking()[1:]):
        lines.append(f"Marked, as the value may not be comparable: {count(others, 'other trial')}.")
    if events := wording.survived(*stored.trials):
        lines.append(f"The trials went through {' and '.join(events)}.")
    if not stored.workers and any(
        is_shelved(one) and status_of(one) == Status.PAUSED for one in stored.trials
    ):
        lines.append("Running again with more time goes on from the paused trials.")
    if stored.copy_of:
        lines.append(f"This study is a copy of {stored.copy_of}, and shares its files.")
    elif not stored.is_ours:
        lines.append("This study is Optuna's own; hpsearch has never run it.")
    elif with_workers:
        if is_over(stored) and not stored.ranking():
            lines.append(f"No trial completed: {why_no_result(stored)}.")
        lines += _workers(stored)
    if with_latest and stored.trials:
        lines += ["", tables.as_table(stored, stored.trials[-_LATEST:], with_params=False)]
    return "\n".join(lines)


def is_over(stored: StoredStudy) -> bool:
    """Return whether nothing is left to run. A study without a total is over when its workers have left."""
    definition, trials = stored.definition, stored.trials
    if stored.workers or not trials or not all(trial.state.is_finished() for trial in trials):
        return False
    if not (definition.total_trials or definition.total_epochs):
        return True
    curves = [Curve(trial, definition, is_shelved(trial)) for trial in trials]
    return pruning.scheduler(definition).next(StudyView(definition, lambda _: curves)) is Next.NOTHING


def follow(database: Database, stored: StoredStudy) -> Iterator[StoredStudy]:
    """Yield the study every few seconds, until it is over."""
    mirrors: Mirrors = {}
    yield stored
    while not is_over(stored):
        time.sleep(_FOLLOW_SECONDS)
        stored = find(database, stored.name, mirrors)
        yield stored


def why_no_result(stored: StoredStudy) -> str:
    """Say why no trial has completed, and what to change."""
    outcomes = Counter(map(status_of, stored.trials))
    if failed := [trial for trial in stored.trials if status_of(trial) == Status.ERROR]:
        number, reason = failed[-1].number, failed[-1].user_attrs.get("reason")
        command = shlex.join(["hpsearch", "logs", stored.name, str(number)])
        return f"trial {number} failed" + (f" ({reason})" if reason else "") + f"; see {command}"
    if unfit := [trial.user_attrs for trial in stored.trials if status_of(trial) == Status.DOES_NOT_FIT]:
        return _what_to_shrink(
            stored, min(unfit, key=lambda attributes: attributes.get("needed_memory_mb", 0))
        )
    if outcomes[Status.DIVERGED]:
        reasons = [
            trial.user_attrs["reason"] for trial in stored.trials if status_of(trial) == Status.DIVERGED
        ]
        return (
            reasons[-1]
            if "had no value" in reasons[-1] or not stored.definition.kind.keeps_models
            else "training diverged; lower learning_rate, or set max_grad_norm"
        )
    if outcomes[Status.COMPLETE]:
        return "every complete trial breaks a constraint"
    if stored.workers:
        return "the search is still running"
    if outcomes[Status.PRUNED] and not outcomes[Status.PAUSED]:
        return "every finished trial was pruned"
    return "the run ended first; run the same command again to go on"


def _what_to_shrink(stored: StoredStudy, least: dict[str, Any]) -> str:
    """Advise from the attributes of the smallest trial that did not fit."""
    description, subject = stored.definition.description, least.get("too_large")
    allow = ', or set split_steps = "always" to have it split and marked'
    model = ", ".join(description.size_parameters) or "the model's size"
    length = "data.max_length" if description.alphabet else "the size of its largest examples"
    remedies = {
        "data": "load less at once, by mapping it from a file",
        "weights": f"lower {model}",
        "optimizer": f"lower {model}, or choose another optimizer",
        "batch": f"lower batch_size{allow}",
    }
    remedy = remedies.get(
        subject or "", f"lower {model}" + (f" or {length}" if stored.definition.kind.keeps_models else "")
    )
    return (
        f"nothing fits in {format_size(least['memory_limit_mb'] * MB)}; the smallest trial "
        f"{least['reason'].removeprefix('it ')}. Give it more memory (hpsearch retry with a larger "
        f"--memory-limit or other --devices), or {remedy}"
    )


def doing(stored: StoredStudy, worker: WorkerRecord) -> str:
    if worker.seconds_since_seen > stored.definition.config.lease / 2:
        return f"{worker.activity}; silent for {format_duration(worker.seconds_since_seen)}"
    return worker.activity


def liveness(stored: StoredStudy) -> str:
    if stored.workers:
        return f"Running, with {count(len(stored.workers), 'worker')}."
    if stored.copy_of:
        return f"A copy of {stored.copy_of}."
    if is_over(stored):
        return "Finished."
    return f"Stopped: no worker is running. To go on, run hpsearch worker {shlex.quote(stored.name)}"


def _workers(stored: StoredStudy) -> Iterator[str]:
    yield "Workers:" if stored.workers else "No worker is running."
    for worker in stored.workers:
        trial = "" if worker.trial is None else f"trial {worker.trial}, "
        place = f"{worker.host} {worker.device} (pid {worker.pid})"
        yield f"  {worker.id}  {place}: {trial}{doing(stored, worker)}"
    if not stored.workers and not is_over(stored):
        yield f"To go on from the last checkpoints: hpsearch worker {shlex.quote(stored.name)}"


def _rounded(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value
