"""Trials and studies in words."""

from collections import Counter

from optuna.trial import FrozenTrial, TrialState

from hpsearch.messages import Device
from hpsearch.search.definition import Definition
from hpsearch.search.studies import RETRY_OF
from hpsearch.space import fixed, searched, show, show_params
from hpsearch.units import count, format_duration, format_size

_BY_STATE = {TrialState.FAIL: "error"}


def outcome(trial: FrozenTrial) -> str:
    """Also for a trial that is unfinished, or that somebody finished from outside."""
    return str(trial.user_attrs.get("outcome") or _BY_STATE.get(trial.state, trial.state.name.lower()))


def finished_count(trials: list[FrozenTrial]) -> int:
    """Of those that count toward the budget."""
    return sum(trial.state.is_finished() and RETRY_OF not in trial.user_attrs for trial in trials)


def tally(definition: Definition, trials: list[FrozenTrial]) -> str:
    done = finished_count(trials)
    head = f"{done} of {count(definition.budget, 'trial')}" if definition.budget else count(done, "trial")
    outcomes = ", ".join(f"{number} {name}" for name, number in Counter(map(outcome, trials)).most_common())
    return f"{head} finished" + (f" ({outcomes})" if outcomes else "")


def score(definition: Definition, trial: FrozenTrial) -> str:
    return f"{definition.description.metric} {trial.value:.4g}" if trial.value is not None else ""


def trial_line(definition: Definition, trial: FrozenTrial) -> str:
    result = score(definition, trial) or trial.user_attrs.get("reason", "")
    seconds = format_duration(trial.duration.total_seconds()) if trial.duration else ""
    survived = trial.user_attrs.get("oom_recoveries")
    extras = ", ".join(filter(None, [seconds, f"survived {count(survived, 'OOM')}" if survived else ""]))
    line = f"Trial {trial.number} {outcome(trial)}" + (f": {result}" if result else "") + f" ({extras})"
    return f"{line}  {show_params(trial.params)}".rstrip()


def opening(definition: Definition, devices: list[Device]) -> str:
    config, description = definition.config, definition.description
    lines = [f"Study {config.name}: {description.direction} {description.metric}, {config.sampler} sampler"]
    if description.summary:
        lines.append(f"  data:    {description.summary}")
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
