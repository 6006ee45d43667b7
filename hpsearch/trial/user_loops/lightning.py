"""This callback connects Lightning to an objective's trial."""

import copy
import importlib
import math
import random
import statistics
import sys
import time
import warnings
from collections.abc import Sized
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
import optuna
import torch

from hpsearch.errors import InputError, nearest
from hpsearch.trial.user_loops import ranks
from hpsearch.trial.user_loops.bookmark import Bookmark
from hpsearch.trial.user_loops.trial import Trial
from hpsearch.util.files import replacing

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_SHORT_EPOCH_SECONDS = 5
_PLACE = "hpsearch_place"  # This is a key of our checkpoints.


class LightningCallback:
    """This reports `monitor` after each validation, prunes, and saves the trial between steps.

    Give the loaders `micro_batch`, and `fit` the `checkpoint` as its `ckpt_path`.
    """

    def __new__(cls, *_: Any, **__: Any) -> Any:
        # Lightning has two names, and each takes only its own Callback.
        packages = [name for name in _PACKAGES if name in sys.modules] or _PACKAGES[:1]
        bases = [importlib.import_module(name).Callback for name in packages]
        return super().__new__(type(cls.__name__, (cls, *bases), {}))

    def __init__(self, trial: Trial, monitor: str, batch_size: int) -> None:
        self._trial, self._monitor, self._batch_size = trial, monitor, batch_size
        self.micro_batch, self._accumulation_steps = trial.split_batch(batch_size)
        self._epoch = 0  # This epoch, counting from 1, was last reported or saved.
        self._validations = 0  # This many were reported, if they do not go by epochs.
        self._epoch_began, self._has_news = 0.0, False
        self._short_epoch = min(_SHORT_EPOCH_SECONDS, trial.checkpoint_interval)
        self._bookmark = Bookmark(lambda _: False, self.micro_batch)
        self._place: dict[str, Any] | None = None  # This is set while our own checkpoint is being saved.
        self._adjusted: WeakSet[Any] = WeakSet()  # A trainer may fit more than once.
        self._examples, self._weight = 0, 1.0  # These are a split epoch's size and this micro-batch's weight.

    def __reduce__(self) -> tuple[Any, ...]:
        """A rank that is spawned makes its own."""
        return LightningCallback, (self._trial, self._monitor, self._batch_size)

    @property
    def checkpoint(self) -> Path | None:
        """Return the checkpoint from which the next `fit` should resume, if there is one."""
        return self._file if self._file.exists() else None

    @property
    def _file(self) -> Path:
        fold = self._trial.trainings_ended
        return self._trial.resume_folder / (f"lightning-{fold}.ckpt" if fold else "lightning.ckpt")

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if stage == "fit":
            self._bookmark = Bookmark(lambda loader: loader is trainer.train_dataloader, self.micro_batch)
            self._bookmark.open()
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
        ranks.on_first_rank(partial(self._trial.resume, trainer.global_step, _reports_in_all(trainer)))

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        """Only now have the schedulers and the other callbacks finished with the epoch before."""
        self._epoch_began = time.monotonic()
        if trainer.current_epoch > self._epoch:
            self._end_epoch(trainer)
            self._prune_or_save(trainer, None)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, index: int) -> None:
        """Only now have they finished with the step before."""
        if index and not index % trainer.accumulate_grad_batches:
            self._prune_or_save(trainer, index)
        # Lightning weighs all micro-batches alike, which is wrong in an epoch's short last batch.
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

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking and not _goes_by_epochs(trainer):
            self._report(trainer, self._validations)
            self._validations, self._has_news = self._validations + 1, True

    def on_train_end(self, trainer: Any, module: Any) -> None:
        if trainer.current_epoch > self._epoch:
            self._end_epoch(trainer)
        self._bookmark.close()
        ranks.count_a_training(self._trial)
        self._epoch, self._validations, self._has_news = 0, 0, False

    def on_exception(self, *_: Any) -> None:
        self._bookmark.close()

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        """Mark our checkpoint as between epochs. That runs the epoch's hooks again, and `_go_on` skips."""
        if self._place is not None:
            loop = checkpoint["loops"]["fit_loop"]
            for counts in loop["epoch_progress"].values():
                counts["ready"] = counts["started"] = counts["processed"]
            batches = loop["epoch_loop.batch_progress"]
            batches["total"]["ready"] = batches["total"]["started"]
            batches |= {"current": dict.fromkeys(batches["current"], 0), "is_last_batch": False}
            checkpoint[_PLACE] = self._place

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == "fit" and (place := checkpoint.get(_PLACE)):
            total = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]["total"]
            total |= {
                key: -(-count * place["micro_batch"] // self.micro_batch) for key, count in total.items()
            }
            self._bookmark.is_held = True
            go_on = partial(self._go_on, trainer.fit_loop, self._bookmark.loads(_own(place)["bookmark"]))
            trainer.fit_loop.epoch_loop.on_run_start = go_on

    def _go_on(self, fit_loop: Any, batches: int, fetcher: Any) -> None:
        """Begin the epoch's data after its hooks, as an undisturbed loop does, and at the saved place."""
        loop, self._bookmark.is_held = fit_loop.epoch_loop, False
        del loop.on_run_start
        loop.on_run_start(fetcher)
        if self._bookmark.is_pending:
            iter(fetcher)
        fetcher.fetched += batches
        vars(counts := loop.batch_progress.current).update(dict.fromkeys(vars(counts), batches))
        # A loop that knows of its restart leaves out a step of the schedulers, or adds one.
        fit_loop._restarting = loop.restarting = False

    def state_dict(self) -> dict[str, Any]:
        """Add the random state, which Lightning omits, or a resumed trial would repeat its first shuffle."""
        name, keys, *rest = np.random.get_state()
        own = {
            "python": random.getstate(),
            "numpy": (name, np.asarray(keys).tolist(), *rest),
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if self._trial.device == "cuda" else None,
        }
        return {"epoch": self._epoch, "validations": self._validations} | _of_all_ranks(own)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._epoch, self._validations = state["epoch"], state.get("validations", state["epoch"])
        state = _own(state)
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

    def _prune_or_save(self, trainer: Any, batches: int | None) -> None:
        """Within an epoch, which has had this many `batches`, only a single `DataLoader` can be resumed."""
        if ranks.on_first_rank(partial(self._is_due, batches)):
            self._place = {}
            if self._bookmark.is_following:
                place = _of_all_ranks({"bookmark": self._bookmark.dumps(batches)})
                self._place = place | {"micro_batch": self.micro_batch}
            try:
                with nullcontext(self._file) if ranks.rank() else replacing(self._file) as scratch:
                    _save(trainer, scratch)  # Only the first rank writes.
            finally:
                self._place, self._has_news = None, False
            ranks.on_first_rank(partial(self._trial.saved, trainer.global_step))

    def _is_due(self, batches: int | None) -> bool:
        # A short epoch is saved at its end, since the module's own sums over an epoch are in no checkpoint.
        if batches and not self._has_news and time.monotonic() - self._epoch_began <= self._short_epoch:
            return False
        if self._trial.should_prune():
            raise optuna.TrialPruned
        return (self._bookmark.is_following or batches is None) and self._trial.should_save()

    def _end_epoch(self, trainer: Any) -> None:
        self._epoch = trainer.current_epoch
        if _goes_by_epochs(trainer) and self._epoch % (trainer.check_val_every_n_epoch or 1) == 0:
            self._report(trainer, self._epoch - 1)

    def _report(self, trainer: Any, step: int) -> None:
        if len(self._trial.study.directions) == 1:
            if self._monitor not in (logged := trainer.callback_metrics):
                raise InputError(f"the module logs no {self._monitor!r}; {nearest(self._monitor, logged)}")
            mean = statistics.mean(ranks.gathered(float(logged[self._monitor])))
            ranks.on_first_rank(partial(self._trial.report, mean, step))


def _of_all_ranks(own: dict[str, Any]) -> dict[str, Any]:
    first, *others = ranks.gathered(own)
    return first | ({"others": others} if others else {})


def _own(saved: dict[str, Any]) -> Any:
    return saved["others"][ranks.rank() - 1] if ranks.rank() and "others" in saved else saved


def _save(trainer: Any, path: Path) -> None:
    """Save straight to the file. Lightning would build it in memory, which a paged model cannot spare."""
    usual, direct = trainer.strategy.checkpoint_io, copy.copy(trainer.strategy.checkpoint_io)
    direct.save_checkpoint = lambda checkpoint, *_, **__: torch.save(checkpoint, path)
    trainer.strategy.checkpoint_io = direct
    try:
        trainer.save_checkpoint(path)
    finally:
        trainer.strategy.checkpoint_io = usual


def _goes_by_epochs(trainer: Any) -> bool:
    return repr(trainer.val_check_interval) == "1.0" or not trainer.enable_validation


def _reports_in_all(trainer: Any) -> int | None:
    epochs = trainer.max_epochs if (trainer.max_epochs or 0) > 0 else math.inf
    in_an_epoch, every = trainer.num_training_batches, trainer.check_val_every_n_epoch
    batches = trainer.max_steps * trainer.accumulate_grad_batches if trainer.max_steps > 0 else math.inf
    if _goes_by_epochs(trainer):
        found = epochs // (every or 1) if batches == math.inf else math.nan
    elif not (interval := trainer.val_check_batch):  # It validates by the clock.
        return None
    elif every is None or in_an_epoch == math.inf:
        found = min(batches, epochs * in_an_epoch) // interval
    else:
        whole, rest = divmod(min(batches, epochs * in_an_epoch), in_an_epoch)
        found = whole // every * (in_an_epoch // interval) + (0 if (whole + 1) % every else rest // interval)
    return int(found) if math.isfinite(found) else None
