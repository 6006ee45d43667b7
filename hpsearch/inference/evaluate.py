"""A model's metrics on the test split, or on a file."""

from typing import Any

from torch.nn import functional

from hpsearch.errors import InputError
from hpsearch.inference.ensemble import average, open_task, start_ensemble
from hpsearch.inference.scores import details
from hpsearch.protocol.events import Finished
from hpsearch.protocol.jobs import Evaluate
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Loss, Task
from hpsearch.training.reporter import Reporter, TrialParams
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import Examples, check_data
from hpsearch.training.validation import classified, task_metrics


def evaluate(job: Evaluate, reporter: Reporter, runtime: Runtime) -> Finished:
    task, params, metric = open_task(job, reporter), TrialParams(job.params, reporter), job.description.metric
    examples = Examples.of(task, _dataset(job, task, params, reporter), params, "evaluation")
    results = list(start_ensemble(job, task, reporter, runtime).each(examples, slice(None), labelled=True))
    runtime.lift()

    def metrics(result: Loss) -> dict[str, Any]:
        has_metrics = metric != "loss" or classified(result)
        own = task_metrics(task, examples, result, metric) if has_metrics else {}
        return own | {"loss": float(result.sum / result.weight)}

    combined = average(results)
    figures = metrics(combined)
    found = {
        "metric": metric,
        "records": len(examples.sizes if combined.outputs is None else combined.outputs),
    }
    if len(results) > 1:
        found["members"] = [metrics(result)[metric] for result in results]
    if classes := classified(combined):
        logits, targets = classes
        if len(results) > 1 and not job.config.task:  # the ensemble's own loss, not its members' mean
            figures["loss"] = float(functional.cross_entropy(logits, targets))
        labels = job.description.labels or [str(index) for index in range(logits.shape[1])]
        found |= details(logits.double().log_softmax(1).numpy(), targets.numpy(), labels, metric)
    return Finished(outcome="complete", result=figures | found | {"metrics": list(figures)})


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
