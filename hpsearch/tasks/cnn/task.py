"""The masked CNN as a `Task`."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hpsearch.data import SequenceData, Split, load
from hpsearch.errors import InputError
from hpsearch.tasks.cnn.model import MaskedCNN, dilations
from hpsearch.tasks.cnn.reads import Reads
from hpsearch.tasks.cnn.space import default_space
from hpsearch.tasks.task import Facts, Indices, Loss, Task


class SequenceClassifier(Task):
    packed = True
    size_parameters = ("filters", "kernel_size", "num_layers", "bottleneck_factor", "norm")

    @cached_property
    def data(self) -> SequenceData:
        if self.study.data is None:
            raise InputError("data.train is missing: name the training file under [data]")
        return load(self.study.data, self.shared_cache, self.study.seed, self.progress)

    def facts(self) -> Facts:
        data = self.data
        return Facts(data.labels, data.fingerprint, data.summary, data.warnings, data.alphabet.name)

    def space(self) -> Mapping[str, Any]:
        return default_space(self.data, self.study)

    def datasets(self, params: Mapping[str, Any]) -> tuple[Split, Split]:
        return self.data.train, self.data.validation

    def model(self, params: Mapping[str, Any]) -> nn.Module:
        return MaskedCNN(params, self.data.alphabet, len(self.data.labels))

    def recomputable(self, model: nn.Module) -> Iterable[nn.Module]:
        return model.get_submodule("blocks").children()

    def sizes(self, dataset: Split, params: Mapping[str, Any]) -> NDArray[np.int32]:
        """A read's length, and the zeros that keep it from its neighbour in an average layer."""
        longest = int(dataset.lengths.max())
        gaps = [min(dilation * (params["kernel_size"] // 2), longest) for dilation in [1, *dilations(params)]]
        return np.add(dataset.lengths, sum(gaps) // len(gaps), dtype=np.int32)

    def batch(self, dataset: Split, indices: Indices, seeds: Indices) -> tuple[Reads, Tensor]:
        return Reads.pack(dataset, indices, seeds), torch.from_numpy(
            dataset.targets[indices].astype(np.int64)
        )

    def loss(self, model: nn.Module, batch: tuple[Reads, Tensor]) -> Loss:
        reads, targets = batch
        logits = model(reads)
        losses = nn.functional.cross_entropy(logits, targets, reduction="none")
        if not model.training or self.data.class_weights is None:
            return Loss(losses.sum(), len(targets), logits, targets)
        weights = torch.tensor(self.data.class_weights).to(logits.device, non_blocking=True)[targets]
        return Loss((losses * weights).sum(), weights.sum())

    def describe_example(self, dataset: Split, index: int, size: int) -> str:
        record = np.searchsorted(dataset.sequences.offsets, dataset.starts[index], side="right")
        return f"sequence {record:,} of the training data ({dataset.lengths[index]:,} letters)"

    def metrics(self, dataset: Split, outputs: Tensor, targets: Tensor) -> Mapping[str, float]:
        if dataset.records is not None:
            outputs, targets = pool_windows(outputs, targets, torch.tensor(dataset.records).long())
        return super().metrics(dataset, outputs, targets)


def pool_windows(logits: Tensor, targets: Tensor, records: Tensor) -> tuple[Tensor, Tensor]:
    """Each record's mean logits over its windows, and its target."""
    windows = torch.bincount(records)
    sums = logits.new_zeros(len(windows), logits.shape[1]).index_add_(0, records, logits)
    return sums / windows[:, None], targets.new_zeros(len(windows)).scatter_(0, records, targets)
