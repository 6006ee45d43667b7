"""This module formats what `probe`, `evaluate` and `doctor` found for a terminal."""

import statistics
from typing import Any

from hpsearch.config.space import show_params
from hpsearch.util.text import aligned
from hpsearch.util.units import MB, format_size

_WIDEST_MATRIX = 30
_BASELINES = {"class": "majority class", "number": "the mean", "multilabel": "common labels"}


def probe_text(found: dict[str, Any]) -> str:
    limit = format_size(found["limit_mb"] * MB)
    lines = [
        f"The {found['trial']} trial in the space, on {found['device']} with {limit}:",
        f"  {show_params(found['params'])}",
        "",
    ]
    if "state_mb" in found:
        state = list(found["state_mb"].values())
        rows = [["", "weights", "gradients", "optimizer", "activations", "total"]]
        for name, activations in found["activations_mb"].items():
            sizes = [*state, activations, sum(state) + activations]
            rows.append([name, *(format_size(size * MB) for size in sizes)])
        lines += [aligned(rows), "", f"The most memory goes to {found['longest']}."]
    lines.append(found["story"])
    if "checks" in found:
        lines += ["", f"Rehearsal, in {found['precision']}:"]
        lines += [f"  {'ok  ' if passed else 'LOOK'}  {text}" for passed, text in found["checks"]]
    return "\n".join(lines)


def evaluation_text(found: dict[str, Any]) -> str:
    headline, baseline = found["metric"], found.get("baseline", {})
    guess = _BASELINES[found.get("target", "class")]
    rows = [["", "model", guess if baseline else "", ""]]
    for name in dict.fromkeys([headline, *found["metrics"]]):
        bounds = found.get("interval") if name == headline else None
        note = f"95% interval {bounds[0]:.4f} to {bounds[1]:.4f}" if bounds else ""
        rows.append([name, f"{found[name]:.4f}", f"{baseline[name]:.4f}" if name in baseline else "", note])
    parts = [f"{found['records']:,} records of {found['data']}", aligned(rows)]
    if "near" in found:
        parts.append(_by_neighbours(found["near"], found["far"], headline))
    if "members" in found:
        parts.append(spread_text(found))
    if "per_class" in found:
        rows = [["", "class", "precision", "recall", "f1", "records"]]
        for index, (label, own) in enumerate(found["per_class"].items(), 1):
            figures = (f"{own[key]:.3f}" for key in ("precision", "recall", "f1"))
            rows.append([str(index), label, *figures, f"{own['support']:,}"])
        parts.append(aligned(rows))
    if len(found.get("per_label", ())) > 1:
        parts.append(aligned(label_rows(found["per_label"])))
    if 0 < len(matrix := found.get("confusion_matrix", [])) <= _WIDEST_MATRIX:
        rows = [["", "true \\ predicted", *map(str, range(1, len(matrix) + 1))]]
        for index, (label, counts) in enumerate(zip(found["labels"], matrix, strict=True), 1):
            rows.append([str(index), label, *(str(count or ".") for count in counts)])
        parts.append(aligned(rows))
    return "\n\n".join(parts)


def _by_neighbours(near: dict[str, float], far: dict[str, float], metric: str) -> str:
    if not near["records"]:
        return "No record has a near neighbour in the training data."
    rows = [["", "records", metric]]
    for name, own in ("with a near neighbour in training", near), ("without one", far):
        rows.append([name, f"{own['records']:,}", f"{own[metric]:.4f}" if metric in own else ""])
    return aligned(rows)


def label_rows(figures: dict[str, dict[str, float]]) -> list[list[str]]:
    """Return a header, and a row for each label. A figure that has no meaning for a label is left empty."""
    keys = [key for key in max(figures.values(), key=len) if key != "records"]
    return [["", *keys, "records"]] + [
        [label, *(f"{own[key]:.4g}" if key in own else "" for key in keys), f"{own['records']:,}"]
        for label, own in figures.items()
    ]


def spread_text(found: dict[str, Any]) -> str:
    values = found["members"]
    spread = f"mean {statistics.mean(values):.4f}, standard deviation {statistics.stdev(values):.4f}"
    return f"Each model's own {found['metric']}: {', '.join(f'{value:.4f}' for value in values)} ({spread})"


def diagnosis_text(found: dict[str, list[dict[str, str]]]) -> str:
    lines = []
    for part, findings in found.items():
        lines += ["This machine:"] if part == "machine" else ["", f"On {part}:"]
        for finding in findings:
            mark = "FAIL" if finding["advice"] else "" if part == "machine" else "ok"
            first, *rest = [*finding["text"].splitlines(), *filter(None, [finding["advice"]])]
            lines += [f"  {mark:4}  {finding['subject']:15}  {first}", *(f"{'':25}{line}" for line in rest)]
    return "\n".join(lines)
