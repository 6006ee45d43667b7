"""This callback connects Lightning to an objective's trial."""

import copy
import importlib
import random
import sys
import warnings
from collections.abc import Sized
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
import optuna
import torch

from hpsearch.errors import InputError, nearest
from hpsearch.trial.user_loops.trial import Trial
from hpsearch.util.files import replacing

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


class LightningCallback:
    """This reports `monitor` after each validated epoch, prunes, and saves the trial between epochs.

    Give the loaders `micro_batch`, and `fit` the `checkpoint` as its `ckpt_path`.
    """

    def __new__(cls, *_: Any, **__: Any) -> Any:
        # Lightning has two names, and each takes only its own Callback.
        packages = [name for name in _PACKAGES if name in sys.modules] or _PACKAGES[:1]
        bases = [importlib.import_module(name).Callback for name in packages]
        return super().__new__(type(cls.__name__, (cls, *bases), {}))

    def __init__(self, trial: Trial, monitor: str, batch_size: int) -> None:
        self._trial, self._monitor = trial, monitor
        self.micro_batch, self._accumulation_steps = trial.split_batch(batch_size)
        self._epoch = 0  # This epoch, counting from 1, was last reported or saved.
        self._is_saving = False
        self._adjusted: WeakSet[Any] = WeakSet()  # A trainer may fit more than once.
        self._examples, self._weight = 0, 1.0  # These are a split epoch's size and this micro-batch's weight.

    @property
    def checkpoint(self) -> Path | None:
        """Return the checkpoint from which the next `fit` should resume, if there is one."""
        return self._file if self._file.exists() else None

    @property
    def _file(self) -> Path:
        fold = self._trial.trainings_ended
        return self._trial.resume_folder / (f"lightning-{fold}.ckpt" if fold else "lightning.ckpt")

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if stage == "fit" and self._accumulation_steps > 1 and trainer not in self._adjusted:
            self._adjusted.add(trainer)
            if not module.automatic_optimization:
                self._trial.split_would_differ("manual optimization", is_possible=False)
                raise InputError("Lightning cannot accumulate in manual optimization; raise max_micro_batch")
            trainer.accumulate_grad_batches *= self._accumulation_steps
            for name in ("limit_train_batches", "val_check_interval"):  # A whole number counts batches.
                if isinstance(value := getattr(trainer, name), int):
                    setattr(trainer, name, value * self._accumulation_steps)
                elif value not in (None, 1.0):
                    self._trial.split_would_differ(f"{name}, which is rounded to whole batches")
            if trainer.limit_val_batches and repr(trainer.limit_val_batches) != "1.0":
                self._trial.split_would_differ("limit_val_batches, which counts batches")

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if self.checkpoint and not self._epoch:
            warnings.warn("this trial starts over; give fit ckpt_path=callback.checkpoint", stacklevel=1)
        self._epoch = max(self._epoch, trainer.current_epoch)  # A second `fit` may go on from the first.
        if self._accumulation_steps > 1:
            self._count_examples(trainer.train_dataloader)
        is_by_epochs = (trainer.max_epochs or 0) > 0 and trainer.max_steps == -1
        self._trial.resume(
            trainer.global_step, trainer.max_epochs // _every(trainer) if is_by_epochs else None
        )

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        """Only now have the schedulers and the other callbacks finished with the epoch before."""
        if trainer.current_epoch > self._epoch:
            self._report(trainer)
            if self._trial.should_prune():
                raise optuna.TrialPruned
            if self._trial.should_save():
                with replacing(self._file) as scratch:
                    self._save(trainer, scratch)
                self._trial.saved(trainer.global_step)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, index: int) -> None:
        """Lightning weighs all micro-batches alike, which is wrong in an epoch's short last batch."""
        size, before = self.micro_batch * self._accumulation_steps, index * self.micro_batch
        self._weight = 1.0
        if before >= self._examples - (rest := self._examples % size) and rest:
            self._weight = min(self.micro_batch, self._examples - before) * self._accumulation_steps / rest

    def on_before_backward(self, trainer: Any, module: Any, loss: torch.Tensor) -> None:
        if (weight := self._weight) != 1:
            loss.register_hook(lambda gradient: gradient * weight)  # type: ignore[no-untyped-call]

    def on_train_batch_end(self, *_: Any) -> None:
        self._trial.show_life()

    def on_validation_batch_end(self, *_: Any, dataloader_idx: int = 0) -> None:
        self._trial.show_life()

    def on_train_end(self, trainer: Any, module: Any) -> None:
        if trainer.current_epoch > self._epoch:
            self._report(trainer)
        self._trial.trainings_ended, self._epoch = self._trial.trainings_ended + 1, 0

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        """Mark our checkpoint as between epochs, or Lightning would count the last batches for the next."""
        if self._is_saving:
            loop = checkpoint["loops"]["fit_loop"]
            for counts in loop["epoch_progress"].values():
                counts["ready"] = counts["started"]
            batches = loop["epoch_loop.batch_progress"]
            batches |= {"current": dict.fromkeys(batches["current"], 0), "is_last_batch": False}

    def state_dict(self) -> dict[str, Any]:
        """Add the random state, which Lightning omits, or a resumed trial would repeat its first shuffle."""
        name, keys, *rest = np.random.get_state()
        return {
            "epoch": self._epoch,
            "python": random.getstate(),
            "numpy": (name, np.asarray(keys).tolist(), *rest),
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if self._trial.device == "cuda" else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._epoch = state["epoch"]
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])
        torch.set_rng_state(state["torch"].cpu())
        if self._trial.device == "cuda" and state["cuda"] is not None:
            torch.cuda.set_rng_state(state["cuda"].cpu())

    def _count_examples(self, loader: Any) -> None:
        if getattr(loader, "batch_size", None) != self.micro_batch or not isinstance(loader.sampler, Sized):
            self._trial.split_would_differ("a loader whose examples cannot be counted")
        elif not loader.drop_last:
            self._examples = len(loader.sampler)
        elif len(loader) % self._accumulation_steps:
            self._trial.split_would_differ("drop_last, which would drop fewer examples")

    def _save(self, trainer: Any, path: Path) -> None:
        """Save straight to the file. Lightning would build it in memory, which a paged model cannot spare."""
        usual, direct = trainer.strategy.checkpoint_io, copy.copy(trainer.strategy.checkpoint_io)
        direct.save_checkpoint = lambda checkpoint, *_, **__: torch.save(checkpoint, path)
        trainer.strategy.checkpoint_io, self._is_saving = direct, True
        try:
            trainer.save_checkpoint(path)
        finally:
            trainer.strategy.checkpoint_io, self._is_saving = usual, False

    def _report(self, trainer: Any) -> None:
        self._epoch, logged = trainer.current_epoch, trainer.callback_metrics
        if self._epoch % _every(trainer) == 0 and len(self._trial.study.directions) == 1:
            if self._monitor not in logged:
                raise InputError(f"the module logs no {self._monitor!r}; {nearest(self._monitor, logged)}")
            self._trial.report(logged[self._monitor], self._epoch - 1)


def _every(trainer: Any) -> int:
    return int(trainer.check_val_every_n_epoch or 1)
