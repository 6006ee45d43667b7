"""This module puts trials and studies into words."""

import math
from collections import Counter
from typing import Any

from optuna.trial import FrozenTrial

from hpsearch.config.space import fixed, searched, show, show_params
from hpsearch.protocol.events import STALE_BATCHES
from hpsearch.protocol.jobs import Device
from hpsearch.search.curves import Curve, epochs_done
from hpsearch.storage.definition import Definition
from hpsearch.storage.ranking import Estimate, Ranking
from hpsearch.storage.status import RETRY_OF, Status, best_so_far, counts_as_trial, status_of, turn_of
from hpsearch.storage.studies import StoredStudy
from hpsearch.util.units import MB, count, format_duration, format_size


def values(definition: Definition, trial: FrozenTrial) -> list[float]:
    """Return a value for each goal, or none. A paused trial has its best so far."""
    if trial.values or status_of(trial) != Status.PAUSED:
        return trial.values or []
    return best_so_far(trial, definition.description.sign) or []


def goals(definition: Definition) -> str:
    return " and ".join(f"{direction} {name}" for name, direction in definition.description.goals.items())


def best(definition: Definition, ranking: Ranking) -> str:
    """Describe the best result, or return "" until a trial is complete."""
    if not ranking.trials:
        return ""
    if definition.description.further_goals:
        return f"{count(len(ranking.front()), 'trial')} on the Pareto front"
    marked = " [marked]" if mark(ranking.trials[0]) else ""
    return f"{definition.description.metric} {estimate(ranking.estimate())}{marked}"


def estimate(found: Estimate) -> str:
    return f"{found.value:.4g}" + (f" ± {found.value - found.interval[0]:.2g}" if found.interval else "")


def spread(found: Estimate) -> str:
    """Say what the best trial's runs gave, or return "" if it has had only one."""
    if not found.interval:
        return ""
    if len(set(found.runs)) == 1:
        return (
            f"All its {len(found.runs)} runs gave this value. If your code sets a seed of its own, "
            "take that from the repeat's number."
        )
    (low, high), runs = found.interval, ", ".join(f"{value:.4g}" for value in found.runs)
    return (
        f"Its {len(found.runs)} runs gave {runs}. Without the luck that made it the best, "
        f"expect {found.value:.4g} (95% interval {low:.4g} to {high:.4g})."
    )


def paused_count(trials: list[FrozenTrial]) -> int:
    return sum(status_of(trial) == Status.PAUSED for trial in trials)


def epochs_spent(definition: Definition, trials: list[FrozenTrial], older: float = 0) -> str:
    spent = older + epochs_done(trials, definition)
    return f"{spent:,.0f} of {count(definition.total_epochs, 'epoch')}" if definition.total_epochs else ""


def amount(trial: FrozenTrial, attribute: str) -> Any:
    """Return None unless the attribute is a number, since an objective may put anything under our names."""
    value = trial.user_attrs.get(attribute)
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def finished_count(trials: list[FrozenTrial]) -> int:
    """Count the finished trials that count toward the study's total."""
    counted = (trial for trial in trials if counts_as_trial(trial))
    return sum(trial.state.is_finished() and status_of(trial) != Status.PAUSED for trial in counted)


def tally(stored: StoredStudy) -> str:
    total, done = stored.definition.total_trials, finished_count(stored.trials)
    head = f"{done} of {count(total, 'trial')}" if total else count(done, "trial")
    names = [status_of(trial) for trial in stored.trials if not turn_of(trial).repeat]
    repeats = sum(status_of(trial) == Status.COMPLETE for trial in stored.trials if turn_of(trial).repeat)
    outcomes = ", ".join(f"{number} {name}" for name, number in Counter(names).most_common())
    epochs = epochs_spent(stored.definition, stored.trials)
    text = f"{head} finished" + (f" ({outcomes})" if outcomes else "")
    return (
        text + (f", and {count(repeats, 'repeat')}" if repeats else "") + (f", in {epochs}" if epochs else "")
    )


def metric_name(definition: Definition) -> str:
    return definition.kind.value_prefix + definition.description.metric


def score(definition: Definition, trial: FrozenTrial) -> str:
    pairs = zip(definition.description.goals, values(definition, trial), strict=False)
    text = ", ".join(f"{name} {value:.4g}" for name, value in pairs)
    return text + (" [marked]" if text and mark(trial) else "")


def mark(trial: FrozenTrial) -> str:
    """Return what to know before comparing the trial's value with others, which is usually nothing."""
    if (cause := trial.user_attrs.get("answer_may_differ")) == STALE_BATCHES:
        return f"it had {cause}, so its value may differ with loader_workers = 0"
    return (
        f"its batches were split in spite of {cause}, so its value may differ with more memory"
        if cause
        else ""
    )


def trial_line(definition: Definition, trial: FrozenTrial) -> str:
    result = score(definition, trial) or trial.user_attrs.get("reason", "")
    seconds = format_duration(trial.duration.total_seconds()) if trial.duration else ""
    ooms = trial.user_attrs.get("oom_recoveries")
    paged = amount(trial, "paged_mb")
    survival = [
        f"survived {count(ooms, 'OOM')}" if ooms else "",
        f"paged {format_size(paged * MB)}" if paged else "",
    ]
    extras = ", ".join(filter(None, [seconds, *survival]))
    turn = turn_of(trial)
    again = f" (repeat {turn.repeat} of trial {turn.original})" if turn.repeat else ""
    line = f"Trial {trial.number}{again} {status_of(trial)}{_where_paused(definition, trial)}"
    line += (f": {result}" if result else "") + (f" ({extras})" if extras else "")
    return f"{line}  {show_params(trial.params)}".rstrip()


def _where_paused(definition: Definition, trial: FrozenTrial) -> str:
    curve = Curve(trial, definition)
    is_known = status_of(trial) == Status.PAUSED and curve.done and definition.kind.reports_validations
    return f" after {curve.epochs_done:.3g} of {count(int(curve.epochs), 'epoch')}" if is_known else ""


def verdict(definition: Definition, trial: FrozenTrial) -> str:
    """Say in a sentence how the trial ended."""
    result, epoch = score(definition, trial), amount(trial, "best_epoch")
    details = [result + (f" at epoch {epoch}" if result and epoch else ""), trial.user_attrs.get("reason")]
    detail = "; ".join(map(str, filter(None, details)))
    head = status_of(trial).replace("_", " ").capitalize() + _where_paused(definition, trial)
    return head + (f": {detail.rstrip('.')}." if detail else ".")


def survived(*trials: FrozenTrial) -> list[str]:
    nouns = {"oom_recoveries": "out-of-memory error", "restarts": "restart"}
    totals = {noun: sum(amount(trial, key) or 0 for trial in trials) for key, noun in nouns.items()}
    return [count(total, noun) for noun, total in totals.items() if total]


def memory_summary(trial: FrozenTrial) -> str:
    """Say in a few sentences what the trial used and what it survived."""
    known, sentences = trial.user_attrs.get, []
    if (peak := amount(trial, "peak_memory_mb")) is not None:
        limit, micro = known("memory_limit_mb"), amount(trial, "micro_batch")
        allowed = f" of the {format_size(limit * MB)} allowed" if limit else ""
        batches = f", with micro-batches of up to {count(micro, 'example')}" if micro else ""
        sentences.append(f"Memory peaked at {format_size(peak * MB)}{allowed}{batches}.")
    if paged := amount(trial, "paged_mb"):
        seconds = format_duration(amount(trial, "paging_seconds") or 0)
        sentences.append(f"Up to {format_size(paged * MB)} more were paged, whose copies took {seconds}.")
    if events := survived(trial):
        sentences.append(f"It went through {' and '.join(events)}.")
    elif known("optimizer_steps"):
        sentences.append("Training met no out-of-memory error and needed no restart.")
    if mark(trial):
        sentences.append(f"It is marked: {mark(trial)}.")
    if (turn := turn_of(trial)).repeat:
        sentences.append(f"It is repeat {turn.repeat} of trial {turn.original}.")
    if (original := known(RETRY_OF)) is not None:
        sentences.append(f"It is a retry of trial {original}.")
    return " ".join(sentences)


def opening(definition: Definition, devices: list[Device]) -> str:
    config, description = definition.config, definition.description
    lines = [f"Study {config.name}: {goals(definition)}, {definition.sampler.rpartition(':')[2]} sampler"]
    if description.summary:
        lines.append(f"  data:    {description.summary}")
    if description.examples_per_epoch and not config.examples_per_epoch:
        lines.append(
            f"  epoch:   {description.examples_per_epoch:,} examples, to suit the time (examples_per_epoch)"
        )
    if description.validate_every:
        lines.append(f"  epoch:   {count(description.validate_every, 'step')} (validate_every)")
    for device, workers in Counter(devices).items():
        name = device.label if device.kind == "cpu" else f"{device.label} ({device.name})"
        lines.append(
            f"  device:  {name}, {count(workers, 'worker')}, up to {format_size(device.capacity)} a trial"
        )
    for index, (name, setting) in enumerate(searched(definition.space).items()):
        lines.append(f"  {'' if index else 'search:':8} {name} = {show(setting)}")
    if constants := fixed(definition.space):
        lines.append(f"  fixed:   {show_params(constants)}")
    return "\n".join(lines)
