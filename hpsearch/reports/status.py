"""Where a study stands."""

from collections import Counter
from typing import Any

from hpsearch.reports import wording
from hpsearch.search.studies import Stored
from hpsearch.space import show
from hpsearch.units import MB, format_size


def as_json(stored: Stored) -> dict[str, Any]:
    definition, best = stored.definition, next(iter(stored.ranking()), None)
    return {
        "name": stored.name,
        "metric": definition.description.metric,
        "direction": definition.description.direction,
        "labels": definition.description.labels,
        "trials": definition.budget,
        "finished": wording.finished_count(stored.trials),
        "outcomes": dict(Counter(map(wording.outcome, stored.trials))),
        "best": best and {"number": best.number, "value": best.value, "params": stored.params(best)},
        "workers": [worker._asdict() for worker in stored.workers],
    }


def as_text(stored: Stored, with_workers: bool = True) -> str:
    lines = [f"Study {stored.name}: {wording.tally(stored.definition, stored.trials)}"]
    for best in stored.ranking()[:1]:
        lines.append(f"Best trial: {best.number}, validation {wording.score(stored.definition, best)}")
        lines += [f"  {name} = {show(_rounded(value))}" for name, value in best.params.items()]
    if not with_workers:
        return "\n".join(lines)
    lines.append("Workers:" if stored.workers else "No worker is running.")
    for worker in stored.workers:
        doing = worker.activity if worker.trial is None else f"trial {worker.trial}, {worker.activity}"
        place = f"{worker.host} {worker.device} (pid {worker.pid})"
        lines.append(f"  {worker.id}  {place}: {doing}; seen {worker.seconds_since_seen:.0f}s ago")
    return "\n".join(lines)


def why_no_result(stored: Stored) -> str:
    """What to change when no trial has completed."""
    outcomes = Counter(map(wording.outcome, stored.trials))
    if failed := [trial for trial in stored.trials if wording.outcome(trial) == "error"]:
        number, reason = failed[-1].number, failed[-1].user_attrs.get("reason")
        return f"trial {number} failed ({reason}); see hpsearch logs {number}"
    if unfit := [trial.user_attrs for trial in stored.trials if wording.outcome(trial) == "does_not_fit"]:
        least = min(unfit, key=lambda attributes: attributes["needed_memory_mb"])
        sizes = ", ".join(stored.definition.description.size_parameters) or "the model's size"
        return (
            f"nothing fits in {format_size(least['memory_limit_mb'] * MB)}; the smallest trial "
            f"{least['reason'].removeprefix('it ')}. Give it more memory (hpsearch retry with a larger "
            f"--memory-limit or other --devices), or lower {sizes} or data.max_length"
        )
    if outcomes["diverged"]:
        return "training diverged; lower learning_rate, or set max_grad_norm"
    return "the run ended first; run the same command again to go on"


def _rounded(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value
