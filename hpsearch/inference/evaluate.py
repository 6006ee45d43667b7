"""This job computes a model's metrics on a split of the study's data, or on a file."""

import math
import statistics
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import torch

from hpsearch.data import Split
from hpsearch.data.similarity import Similarity
from hpsearch.devices.runtime import Runtime
from hpsearch.errors import HpsearchError, InputError
from hpsearch.inference.ensemble import open_task, start_ensemble
from hpsearch.inference.jobs import Evaluate
from hpsearch.protocol.events import Finished
from hpsearch.protocol.reporter import Reporter
from hpsearch.scoring.figures import for_classes, for_columns
from hpsearch.scoring.validation import (
    MOST_FOR_AUROC,
    Keep,
    Scored,
    classify,
    collect,
    metrics,
    scores_outputs,
)
from hpsearch.targets.metrics import Array, auroc, prediction_metrics
from hpsearch.tasks.cnn.task import SequenceClassifier
from hpsearch.tasks.opening import check_data
from hpsearch.tasks.params import TrialParams, shared_by
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Task, defines, target_of
from hpsearch.training.feeding.examples import Examples


def evaluate(job: Evaluate, reporter: Reporter, runtime: Runtime) -> Finished:
    task, metric = open_task(job, reporter), job.description.metric
    with shared_by(job.ensemble, reporter) as params:
        dataset = _dataset(job, task, params, reporter)
    examples = Examples.of(task, dataset, params, "evaluation")
    passes = start_ensemble(job, task, reporter, runtime).passes(examples, labelled=True)
    needs_outputs = len(passes) > 1 or metric == "auroc" or scores_outputs(task)
    target = target_of(task)
    needs_all = metric != "loss" or target.kind != "class"
    keep: Keep = "all" if needs_outputs and needs_all else "classes" if needs_outputs else "for AUROC"
    results = [collect(evaluation, metric, keep) for evaluation in passes]
    runtime.lift()

    def figures_of(scored: Scored, with_auroc: bool) -> dict[str, Any]:
        classify(scored, passes[0], metric, with_auroc=with_auroc)
        has_metrics = metric != "loss" or scored.classified or scored.in_columns(task)
        return (metrics(passes[0], scored, metric) if has_metrics else {}) | {"loss": scored.loss}

    found: dict[str, Any] = {"metric": metric, "target": target.kind}
    if len(results) > 1:
        found["members"] = [figures_of(scored, metric == "auroc")[metric] for scored in results]
    combined = _average(results)
    size = 0 if combined.outputs is None else combined.outputs.numel()
    figures = figures_of(combined, metric == "auroc" or size <= MOST_FOR_AUROC)
    found["records"] = len(examples.sizes if combined.outputs is None else combined.outputs)
    if classified := combined.classified:
        if len(results) > 1 and not job.config.task:  # The ensemble's own loss replaces its members' mean.
            figures["loss"] = float(classified.losses.mean())
        labels = job.description.labels or [str(index) for index in range(classified.classes)]
        found |= for_classes(classified, labels, metric, figures)
    elif (columns := combined.in_columns(task)) and not defines(task, "metrics"):
        if len(results) > 1 and not job.config.task:
            total, weight = target.loss(*map(torch.from_numpy, columns))
            figures["loss"] = float(total / weight)
        found |= for_columns(target, *columns, metric)
    if job.by_neighbours and (is_near := _near_training(job, task, dataset)) is not None:
        for name, rows in ("near", np.flatnonzero(is_near)), ("far", np.flatnonzero(~is_near)):
            found[name] = {"records": len(rows)} | (_figures_on(rows, combined, task) if len(rows) else {})
    return Finished(outcome="complete", result=figures | found | {"metrics": list(figures)})


def _near_training(job: Evaluate, task: Task, dataset: Any) -> Array | None:
    """Say of each record whether the model has trained on a similar one, if the study's data is at hand."""
    options = job.config.data
    if job.exported or not (options and isinstance(dataset, Split) and isinstance(task, SequenceClassifier)):
        return None
    try:
        check_data(job, task)
    except HpsearchError:
        return None
    data = task.data
    similarity = Similarity(data.alphabet, options.similar_share, data.train.sequences, job.folder)
    sketch = cache(partial(similarity.sketch, progress=task.progress))
    ours = sketch(dataset.sequences), dataset.rows()
    seen = [data.train, data.validation] if job.is_refit else [data.train]
    return reduce(
        np.logical_or, (similarity.have_neighbours(*ours, sketch(one.sequences), one.rows()) for one in seen)
    )


def _figures_on(rows: Array, scored: Scored, task: Task) -> dict[str, float]:
    """Return the target's own metrics on these records, without those that have no value there."""
    found = {}
    if classes := scored.classified:
        found = prediction_metrics(classes.predictions[rows], classes.targets[rows], classes.classes)
        found["loss"] = float(classes.losses[rows].mean())
        if classes.probabilities is not None:
            found["auroc"] = auroc(classes.probabilities, classes.targets, rows)
    elif columns := scored.in_columns(task):
        found = target_of(task).metrics(*(part[rows] for part in columns))
    return {
        name: value for name, value in found.items() if math.isfinite(value) and not defines(task, "metrics")
    }


def _average(results: list[Scored]) -> Scored:
    """Average the results in place, overwriting the first one."""
    first, *others = results
    if others and first.outputs is not None:
        for scored in others:
            assert scored.outputs is not None
            first.outputs += scored.outputs
        first.outputs /= len(results)
        first.more_padded = None
    first.loss = statistics.fmean(scored.loss for scored in results)
    return first


def _dataset(job: Evaluate, task: Task, params: TrialParams, reporter: Reporter) -> Any:
    if job.data:
        inputs = task.read(job.data, params, labelled=True)
        for warning in inputs.warnings:
            reporter.note(warning, warning=True)
        return inputs.dataset
    check_data(job, task)
    seed_generators(job.config.seed)
    dataset = task.test_set(params) if job.split == "test" else task.datasets(params)[1]
    if dataset is None or not len(dataset):
        raise InputError("this study has no test split; name a file with --data, or pass --split validation")
    return dataset
