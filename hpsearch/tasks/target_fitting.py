"""The target of a user's own task learns from its data once, when the study is created."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from hpsearch.config.space import Parameter, closest, decoded, resolve
from hpsearch.protocol.events import Suggest
from hpsearch.protocol.reporter import Reporter
from hpsearch.targets.target import Target
from hpsearch.tasks.loading import seeded_datasets
from hpsearch.tasks.params import TrialParams
from hpsearch.tasks.task import Task, defines

_SAMPLE, _AT_ONCE = 1000, 2  # Only a few examples are fetched at once, since no probe has said what fits.


class _FirstChoices(Reporter):
    def ask(self, question: Any) -> Any:
        assert isinstance(question, Suggest)
        return question.first


def fitted_to_sample(target: Target, task: Task, parameters: Mapping[str, Parameter]) -> Target:
    """Fit the target to a sample, unless the task's own `loss` or `predict` takes the outputs unscaled."""
    if target.kind == "class" or defines(task, "loss", "predict"):
        return target
    space = resolve(parameters, task.study.params)
    central = {name: closest(setting, parameters[name].guess) for name, setting in space.items()}
    dataset, _ = seeded_datasets(task, TrialParams(decoded(central, parameters), _FirstChoices()))
    dataset = list(islice(dataset, _SAMPLE)) if isinstance(dataset, IterableDataset) else dataset
    chosen = np.random.default_rng(0).choice(len(dataset), min(len(dataset), _SAMPLE), replace=False)
    parts = np.array_split(chosen, max(len(chosen) // _AT_ONCE, 1))
    rows = [task.batch(dataset, part, part)[1].double().reshape(len(part), -1) for part in parts if len(part)]
    return target.fitted(np.concatenate(rows)) if len({row.shape[1] for row in rows}) == 1 else target
