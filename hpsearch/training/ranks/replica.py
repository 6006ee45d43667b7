"""A replica is all that a pass reads in one rank: the model's tensors, and the task's own attributes."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hpsearch.devices.transfer import is_plain
from hpsearch.training.ranks.orders import News, Unshareable
from hpsearch.training.saving.marks import RebuiltObjects, mark
from hpsearch.training.saving.own_state import name_of
from hpsearch.training.state import TrainingState
from hpsearch.training.step.modules import is_large


class Replica:
    """Every rank builds the same one. The leader's then changes, and it tells the others how."""

    def __init__(self, state: TrainingState) -> None:
        self._learner, self._own = state.learner, state.own
        self._model, self._runtime = state.learner.model, state.learner.runtime
        # The helpers have these. Resuming writes to every tensor, so versions count only after that.
        self._sent, self._marks, self._versions = self._own.first_marks(), self._fixed(), dict[str, int]()

    def trained(self) -> dict[str, Tensor]:
        return {name: value for name, value in self._model.named_parameters() if value.requires_grad}

    def tensors(self) -> dict[str, Tensor]:
        return dict(self._model.named_parameters()) | dict(self._model.named_buffers())

    def news(self, *, renews_batches: bool) -> News:
        """Return what has changed since the last news, which always includes the trained weights."""
        tensors, own = self.tensors(), set(self._model.parameters())
        if any(one not in own for group in self._learner.optimizer.param_groups for one in group["params"]):
            raise Unshareable("the optimizer trains a parameter that is no part of the model")
        with self._runtime.unlimited():
            attributes, marks, versions = self._own.changes(self._sent), self._fixed(), self._written()
        changed = [name for name, now in marks.items() if now != self._marks.get(name)]
        changed += [name for name, now in versions.items() if now != self._versions.get(name, now)]
        self._marks, self._versions = marks, versions
        layout = {name: (tensors[name].shape, tensors[name].dtype) for name in [*self.trained(), *changed]}
        self._require(layout, tensors)
        return News(attributes, layout, renews_batches)

    def take(self, news: News) -> None:
        if news.own:
            self._own.apply(news.own)
        self._require(news.layout, self.tensors())
        if news.renews_batches:
            self._learner.batches.renew()

    def fingerprint(self) -> dict[str, Any]:
        """Return what shows, by name, whether a pass has changed anything."""
        with self._runtime.unlimited():
            marks, versions = self._fixed(), self._written()
            own = {name_of(path): its_mark for path, its_mark in self._own.marks().items()}
        return own | {name: (marks.get(name), versions.get(name)) for name in marks | versions}

    def gradients(self, names: Iterable[str]) -> list[Tensor]:
        """Return these parameters' gradients, dense. One that this rank's examples did not use is zero."""
        trained, found = self.trained(), []
        for parameter in map(trained.__getitem__, names):
            own = parameter.grad
            parameter.grad = dense = torch.zeros_like(parameter) if own is None else own.to_dense()
            found.append(dense)
        return found

    def norms(self) -> tuple[float, ...]:
        """Return the norm of each trained parameter's gradient."""
        zero = torch.zeros((), device=self._learner.device)
        gradients = (zero if one.grad is None else one.grad for one in self.trained().values())
        values = (one.coalesce().values() if one.is_sparse else one for one in gradients)
        return tuple(torch.stack([torch.linalg.vector_norm(one).float() for one in values]).tolist())

    def _fixed(self) -> dict[str, Any]:
        untrained = {name: value for name, value in self.tensors().items() if not value.requires_grad}
        return {name: mark(value, RebuiltObjects(), 0) for name, value in untrained.items()}

    def _written(self) -> dict[str, int]:
        """Count the writes, as a large tensor's mark has only a sample. A redone step rewrites the small."""
        large = {name: value for name, value in self._model.named_buffers() if is_large(value)}
        tensors = dict(self._model.named_parameters()) | large
        return {name: value._version for name, value in tensors.items() if not value.is_inference()}

    def _require(self, layout: dict[str, tuple[torch.Size, torch.dtype]], tensors: dict[str, Tensor]) -> None:
        for name, expected in layout.items():
            if not is_plain(value := tensors.get(name)) or value.device.type != self._learner.device.type:
                raise Unshareable(f"{name} is no plain tensor on each device")
            if (value.shape, value.dtype) != expected or (0 in value.stride() and value.numel() > 1):
                raise Unshareable(f"{name} changes its shape as the task trains")
