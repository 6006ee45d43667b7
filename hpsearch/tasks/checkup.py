"""`hpsearch doctor` trains this tiny task. `[options] mishap` says what goes wrong halfway."""

import os
import signal
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.utils.data import TensorDataset

from hpsearch.tasks.task import Task

_HALFWAY = 24  # The mishap comes after this many calls of the loss in training, the probe's included.


class Checkup(Task):
    metric = "loss"
    _calls = 0

    def space(self) -> Mapping[str, Any]:
        return {"batch_size": 8, "epochs": 3, "learning_rate": 0.01, "weight_decay": 0.01}

    def datasets(self, params: Mapping[str, Any]) -> tuple[Any, Any]:
        classes = torch.arange(112) % 2
        signals = torch.randn(112, 4, 1024) + 0.2 * classes[:, None, None]
        return TensorDataset(signals[:96], classes[:96]), TensorDataset(signals[96:], classes[96:])

    def model(self, params: Mapping[str, Any]) -> nn.Module:
        features = nn.Conv1d(4, 32, 5), nn.Tanh(), nn.Conv1d(32, 32, 5), nn.Tanh()
        return nn.Sequential(*features, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 2))

    def loss(self, model: nn.Module, batch: Any) -> Any:
        if model.training and "mishap" in self.study.options:  # Ranks could not share a task that counts.
            self._calls += 1
        mishap = self.study.options.get("mishap") if self._calls > _HALFWAY and model.training else None
        if mishap == "oom":  # A whole batch asks for twice the limit.
            torch.empty(
                len(batch[0]), self.study.options["limit"] // 4, dtype=torch.uint8, device=batch[0].device
            )
        if mishap == "kill" and not (mark := self.cache / "killed").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().loss(model, batch)
