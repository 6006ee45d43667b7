"""This module presents the masked CNN as a `Task`."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hpsearch.data import Alphabet, SequenceData, Split, load, open_records
from hpsearch.errors import InputError
from hpsearch.tasks.cnn.likeness import Likeness, has_flank, likeness
from hpsearch.tasks.cnn.model import MaskedCNN, dilations
from hpsearch.tasks.cnn.reads import Reads
from hpsearch.tasks.cnn.scale import Scale, scale
from hpsearch.tasks.cnn.space import default_space
from hpsearch.tasks.task import Facts, Indices, Inputs, Loss, Task

_AVERAGE = 0.999  # The best epoch often has a high rate, whose noise an average of the weights removes.


class SequenceClassifier(Task):
    packed = True
    size_parameters = ("filters", "kernel_size", "num_layers", "bottleneck_factor", "norm", "positions")
    _weights: Tensor | None = None

    @cached_property
    def data(self) -> SequenceData:
        if self.study.data is None:
            raise InputError("data.train is missing: name the training file under [data]")
        return load(self.study.data, self.shared_cache, self.study.seed, self.progress)

    def facts(self) -> Facts:
        data = self.data
        described = (
            data.labels,
            data.fingerprint,
            data.summary,
            data.warnings,
            data.alphabet.name,
            data.target,
        )
        return Facts(*described, self.stored.flanks if self.stored else self._flanks())

    def _flanks(self) -> tuple[str, str]:
        found, (first, _), decode = self._found_likeness, self.data.train[0], self.data.alphabet.decode
        return decode(first[: found.start]), decode(first[len(first) - found.end :])

    def space(self) -> Mapping[str, Any]:
        space: dict[str, Any] = default_space(self.data, self.study, self._scale, self._likeness)
        # Batch norm's statistics, or a subclass's own parts, may not suit averaged weights.
        is_ours = type(self).model is SequenceClassifier.model and type(self).optimizer is Task.optimizer
        return space | ({"weight_average": _AVERAGE} if is_ours and "norm" not in self.study.params else {})

    def examples_per_epoch(self) -> int | None:
        return self._scale.examples_per_epoch

    @cached_property
    def _scale(self) -> Scale:
        trimmed = self.data.train.trimmed(self._likeness.start, self._likeness.end)
        return scale(trimmed.lengths, self.study, self.device)

    @cached_property
    def _found_likeness(self) -> Likeness:
        return likeness(self.data.train)

    @cached_property
    def _likeness(self) -> Likeness:
        found = self._found_likeness
        # A subclass may make its examples in its own way, and the user may trim otherwise.
        is_ours = not (self.study.task or self.study.params.keys() & {"trim_start", "trim_end"})
        length = found.length + found.start + found.end if found.length else 0
        return found if is_ours else Likeness(0, 0, length, found.are_variants)

    def datasets(self, params: Mapping[str, Any]) -> tuple[Split, Split]:
        return self.data.train.trimmed(*_trims(params)), self._trimmed(self.data.validation, params)

    def model(self, params: Mapping[str, Any]) -> nn.Module:
        facts = self.stored or self.facts()
        return MaskedCNN(params, _alphabet(facts), len(facts.labels))

    def recomputable(self, model: nn.Module) -> Iterable[nn.Module]:
        return model.get_submodule("blocks").children()

    def sizes(self, dataset: Split, params: Mapping[str, Any]) -> NDArray[np.int32]:
        """Return each read's length, plus the zeros that keep it from its neighbour in an average layer."""
        longest = int(dataset.lengths.max())
        gaps = [min(dilation * (params["kernel_size"] // 2), longest) for dilation in [1, *dilations(params)]]
        return np.add(dataset.lengths, sum(gaps) // len(gaps), dtype=np.int32)

    def batch(self, dataset: Any, indices: Indices, seeds: Indices) -> tuple[Reads, Tensor]:
        if isinstance(dataset, Split):
            codes, lengths = dataset.packed(indices), dataset.lengths[indices]
            targets = dataset.targets[indices]
        else:  # A refit has joined two splits.
            reads, labels = zip(*(dataset[index] for index in indices), strict=True)
            codes, lengths = np.concatenate(reads), np.array([len(read) for read in reads])
            targets = np.array(labels)
        targets = targets.astype(np.int64) if targets.ndim == 1 else targets
        return Reads.pack(codes, lengths, seeds), torch.from_numpy(targets)

    def loss(self, model: nn.Module, batch: tuple[Reads, Tensor]) -> Loss:
        reads, targets = batch
        if targets.ndim > 1:
            return Loss(*super().loss(model, batch))
        logits = model(reads)
        smoothing: Any = model.label_smoothing if model.training else 0.0
        losses = nn.functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        if not model.training or self.data.class_weights is None:
            return Loss(losses.sum(), len(targets), logits, targets)
        weights = self._class_weights(logits.device)[targets]
        return Loss((losses * weights).sum(), weights.sum())

    def _class_weights(self, device: torch.device) -> Tensor:
        """Copy the weights to a GPU once. Make a CPU's anew, since a memory estimate makes fake ones."""
        if self._weights is None or self._weights.is_cpu or self._weights.device != device:
            self._weights = torch.tensor(self.data.class_weights).to(device, non_blocking=True)
        return self._weights

    def describe_example(self, dataset: Split, index: int, size: int) -> str:
        record = np.searchsorted(dataset.sequences.offsets, dataset.starts[index], side="right")
        return f"sequence {record:,} of the training data ({dataset.lengths[index]:,} letters)"

    def records(self, dataset: Split) -> NDArray[np.int32] | None:
        return dataset.records

    def test_set(self, params: Mapping[str, Any]) -> Split | None:
        return self.data.test and self._trimmed(self.data.test, params)

    def read(self, path: Path, params: Mapping[str, Any], labelled: bool) -> Inputs:
        facts = self.stored or self.facts()
        vocabulary = (facts.target or facts.labels) if labelled else None
        found = open_records(
            path, _alphabet(facts), self.shared_cache, self.study.data, vocabulary, self.progress
        )
        return Inputs(self._trimmed(found.split, params), found.ids(), found.usable, found.warnings)

    def _trimmed(self, split: Split, params: Mapping[str, Any]) -> Split:
        facts, (start, end) = self.stored or self.facts(), _trims(params)
        head, tail = facts.flanks
        encode = _alphabet(facts).encode
        # More letters than the training sequences share are trimmed by their number alone.
        starts = start * (start > len(head) or has_flank(split, encode(head[:start]), at_start=True))
        ends = end * (end > len(tail) or has_flank(split, encode(tail[len(tail) - end :]), at_start=False))
        return split.trimmed(starts, ends)


def _trims(params: Mapping[str, Any]) -> tuple[int, int]:
    return params.get("trim_start", 0), params.get("trim_end", 0)


def _alphabet(facts: Facts) -> Alphabet:
    return Alphabet.named(facts.alphabet or "")
