"""This callback connects Hugging Face's Trainer to an objective's trial."""

import math
import shutil
import warnings
from collections.abc import Callable, Sized
from functools import partial
from pathlib import Path
from typing import Any

import optuna
import torch
import transformers
from torch.utils.data import IterableDataset
from transformers import TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_utils import has_length

from hpsearch.errors import InputError, nearest
from hpsearch.trial.user_loops import ranks
from hpsearch.trial.user_loops.bookmark import Bookmark
from hpsearch.trial.user_loops.trial import Trial
from hpsearch.util.files import duplicate

_COUNT, _IGNORED_LABEL = "num_items_in_batch", -100


class TrainerCallback(transformers.TrainerCallback):
    """This reports `monitor` after each evaluation in training, prunes, and saves the trial between steps.

    It changes `args`, so make it before the Trainer. Give `train` the `checkpoint` to resume from.
    """

    def __init__(
        self,
        trial: Trial,
        args: TrainingArguments,
        monitor: str | Callable[[dict[str, float]], float] = "eval_loss",
    ) -> None:
        self._trial, self._args, self._monitor = trial, args, monitor
        if args.save_strategy == "best":  # The Trainer would overrule our saves.
            raise InputError(
                'save_strategy="best" cannot be resumed; use "epoch" or "steps" with save_total_limit=1'
            )
        batch_size = args.per_device_train_batch_size * args.gradient_accumulation_steps
        micro_batch, accumulation_steps = trial.split_batch(batch_size, args.per_device_train_batch_size)
        self._is_split = micro_batch < args.per_device_train_batch_size
        whole = args.per_device_eval_batch_size
        if args.world_size == 1:
            args.per_device_eval_batch_size = trial.split_validation(whole)
        else:  # Ranks fill their last batches with copies, so smaller ones would give another loss.
            trial.split_validation(1)
        self._evaluates_in_parts = args.per_device_eval_batch_size < whole
        args.per_device_train_batch_size, args.gradient_accumulation_steps = micro_batch, accumulation_steps
        if not Path(args.output_dir or "").absolute().is_relative_to(trial.folder):
            args.output_dir = str(trial.folder)  # Otherwise trials would share the folder.
        args.save_only_model = args.auto_find_batch_size = False
        args.restore_callback_states_from_checkpoint = True  # This keeps early stopping's count, for one.
        self._is_training = self._is_ours = False
        self.sets = 1  # A function as `monitor` waits for the metrics of this many named sets.
        self._skips_data = not args.ignore_data_skip
        self._bookmark = Bookmark(lambda _: False, micro_batch)
        self._batches: int | None = None  # This many of the pass have been used. It is None between passes.
        self._skipped = 0  # The Trainer does not count this many of them, since it resumed after them.

    @property
    def checkpoint(self) -> str | None:
        """Return the checkpoint from which the next `train` should resume, if there is one."""
        found = max(self._folder.glob("step-*"), default=None)
        # The Trainer's own skipping misses the place in a stream, and the draws of workers.
        self._args.ignore_data_skip = not self._skips_data or bool(
            found and (found / _bookmark_of(0)).exists()
        )
        return str(found) if found else None

    @property
    def _folder(self) -> Path:
        fold = self._trial.trainings_ended
        return self._trial.resume_folder / f"fold-{fold}" if fold else self._trial.resume_folder

    @staticmethod
    def last_metrics(state: TrainerState) -> dict[str, float]:
        """Return those of the latest step that was evaluated, on all sets."""
        logs = [log for log in state.log_history if any(key.startswith("eval_") for key in log)]
        latest = [log for log in logs if log["step"] == logs[-1]["step"]]
        return {key: value for log in latest for key, value in log.items() if key != "step"}

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **given: Any) -> None:
        args.output_dir = ranks.on_first_rank(partial(self._unused_folder, str(args.output_dir)))
        if self._is_split:
            _FirstLoss(given["model"], given["train_dataloader"], args, self._trial.split_would_differ)
        if self._evaluates_in_parts:
            given["model"].register_forward_pre_hook(_EvenLabels(self._trial), with_kwargs=True)
        self._open_bookmark(args, state, given["train_dataloader"])
        if self.checkpoint and not state.global_step:
            warnings.warn(
                "this trial starts over; give train resume_from_checkpoint=callback.checkpoint", stacklevel=1
            )
        reports = {
            "epoch": state.num_train_epochs,
            "steps": math.ceil(state.max_steps / (state.eval_steps or 1)),
        }
        in_all = reports.get(getattr(args.eval_strategy, "value", ""))
        ranks.on_first_rank(partial(self._trial.resume, state.global_step, in_all))
        self._is_training = True

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self._batches = self._skipped

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._trial.expect("training")

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        self._batches = (self._batches or 0) + args.gradient_accumulation_steps
        if self._skipped and has_length(loader := given["train_dataloader"]):
            state.epoch = math.ceil(state.epoch or 0) - 1 + min(self._batches / len(loader), 1)
        if control.should_evaluate:
            self._trial.expect("validating")
        # A checkpoint before the evaluation that ends an epoch would make a resumed trial skip it.
        elif not (self._is_between_passes() or float(state.epoch or 0).is_integer()):
            self._save_if_due(state, control)

    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._batches, self._skipped = None, 0
        if control.should_evaluate:
            self._trial.expect("validating")
        else:
            self._save_if_due(state, control)

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        self._trial.show_life()

    def on_evaluate(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if not self._is_training or not state.global_step:
            return
        is_last = state.global_step >= state.max_steps
        if len(self._trial.study.directions) == 1:
            if (value := self._value_of(given["metrics"], state)) is None:
                return
            ranks.on_first_rank(partial(self._trial.report, value, state.global_step))
        if ranks.on_first_rank(self._trial.should_prune) and not is_last:
            raise optuna.TrialPruned
        self._save_if_due(state, control)

    def on_save(self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any) -> None:
        if state.global_step >= state.max_steps:  # From there, the next fold would get other random numbers.
            return
        bookmark = b""
        if self._bookmark.is_following:
            batches = None if self._is_between_passes() else self._batches
            bookmark = self._bookmark.dumps(batches, has_stepped=True)
        written = Path(args.output_dir or "", f"checkpoint-{state.global_step}")
        ranks.on_first_rank(partial(self._keep, written, state.global_step, ranks.gathered(bookmark)))
        self._is_ours = False

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._is_training = False
        self._bookmark.close()
        ranks.count_a_training(self._trial)
        self._trial.expect("validating")  # Most objectives go on to evaluate.

    def _unused_folder(self, folder: str) -> str:
        if folder in self._trial.folders_used:  # A fold must not load another's best model.
            folder = str(self._trial.folder / f"fold-{self._trial.trainings_ended}")
        self._trial.folders_used |= {folder}
        return folder

    def _keep(self, written: Path, step: int, bookmarks: list[bytes]) -> None:
        """Keep a copy of the checkpoint that appears whole, and that the Trainer's rotation leaves alone."""
        scratch, kept = self._folder / "partial", self._folder / f"step-{step:012}"
        if not kept.exists():
            shutil.rmtree(scratch, ignore_errors=True)
            shutil.copytree(written, scratch, copy_function=lambda old, new: duplicate(Path(old), Path(new)))
            for rank, bookmark in enumerate(bookmarks if all(bookmarks) else ()):
                (scratch / _bookmark_of(rank)).write_bytes(bookmark)
            scratch.rename(kept)
        for older in {*self._folder.glob("step-*"), *([written] if self._is_ours else [])} - {kept}:
            shutil.rmtree(older)
        self._trial.saved(step)

    def _open_bookmark(self, args: TrainingArguments, state: TrainerState, loader: Any) -> None:
        inner, has_skipped = getattr(loader, "base_dataloader", loader), not args.ignore_data_skip
        self._bookmark = Bookmark(lambda one: one is inner, args.per_device_train_batch_size)
        self._bookmark.before_pass = _tell_a_stream_its_epoch
        if ranks.count() > 1 and isinstance(inner.dataset, IterableDataset):
            return  # The first rank may read for all, so the Trainer must find the place by itself.
        if state.global_step:
            saved = self._folder / f"step-{state.global_step:012}" / _bookmark_of(ranks.rank())
            if has_skipped or not (self._skips_data and saved.exists()):
                return  # The Trainer has found a place by itself, so the passes so far are unknown.
            self._skipped = self._bookmark.loads(saved.read_bytes())
        self._bookmark.open()

    def _is_between_passes(self) -> bool:
        return self._batches is None or (
            self._bookmark.is_following and self._bookmark.is_at_the_end(self._batches)
        )

    def _value_of(self, metrics: dict[str, float], state: TrainerState) -> float | None:
        """Return None while other evaluations of this step, of several named sets, are still to come."""
        if callable(self._monitor):
            so_far = self.last_metrics(state)
            return (
                self._monitor(so_far)
                if sum(key.endswith("_runtime") for key in so_far) >= self.sets
                else None
            )
        if self._monitor not in metrics and "eval_runtime" in metrics:
            raise InputError(f"the evaluation has no {self._monitor!r}; {nearest(self._monitor, metrics)}")
        return metrics.get(self._monitor)

    def _save_if_due(self, state: TrainerState, control: TrainerControl) -> None:
        is_ending = state.global_step >= state.max_steps or control.should_training_stop
        if ranks.on_first_rank(self._trial.should_save) and not control.should_save and not is_ending:
            control.should_save = self._is_ours = True


def _bookmark_of(rank: int) -> str:
    return f"hpsearch-bookmark-{rank}.pickle" if rank else "hpsearch-bookmark.pickle"


def _tell_a_stream_its_epoch(loader: Any, number: int) -> None:
    """A Trainer that resumes in a stream without a length counts its epochs from 0 again."""
    if isinstance(loader.dataset, IterableDataset) and hasattr(loader.dataset, "set_epoch"):
        loader.dataset.set_epoch(number)


class _EvenLabels:
    """An evaluation's loss is a mean of means, which depends on the batches' size if labels are ragged."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._counts = trial, set[int]()

    def __call__(self, model: Any, args: Any, inputs: dict[str, Any]) -> None:
        labels = inputs.get("labels")
        if (
            not model.training
            and isinstance(labels, torch.Tensor)
            and labels.ndim > 1
            and len(self._counts) < 2
        ):
            self._counts |= set((labels != _IGNORED_LABEL).flatten(1).sum(1).tolist())
            if len(self._counts) > 1:
                self._trial.validation_would_differ("an evaluation's loss that is a mean over tokens")


class _FirstLoss:
    """This looks at one micro-batch, to see whether accumulating gives the whole batch's gradient."""

    def __init__(
        self, model: Any, loader: Any, args: TrainingArguments, differs: Callable[[str], None]
    ) -> None:
        size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self._is_even = isinstance(loader.dataset, Sized) and not len(loader.dataset) % size
        self._drops_last, self._differs = args.dataloader_drop_last, differs
        if args.dataloader_num_workers > 1 and not has_length(loader):
            differs("a stream whose workers take turns by the batch")
        if args.world_size > 1 and not self._is_even:
            differs("a short last batch, which ranks fill with copies")
        self._counts_all_ranks = args.world_size == 1 or args.average_tokens_across_devices
        self._hooks = [
            model.register_forward_pre_hook(self._before, with_kwargs=True),
            model.register_forward_hook(self._after, with_kwargs=True),
        ]

    def _before(self, model: Any, args: Any, inputs: dict[str, Any]) -> None:
        """Track the gradient of the batch's number of labels, since many models accept it and ignore it."""
        if isinstance(count := inputs.get(_COUNT), torch.Tensor):
            inputs[_COUNT] = count.float().requires_grad_()

    def _after(self, model: Any, args: Any, inputs: dict[str, Any], outputs: Any) -> None:
        if not torch.is_grad_enabled():
            return
        for hook in self._hooks:
            hook.remove()
        loss, labels = getattr(outputs, "loss", None), inputs.get("labels")
        count = inputs.get(_COUNT) if self._counts_all_ranks else None
        if isinstance(count, torch.Tensor) and loss is not None:
            if torch.autograd.grad(loss, count, retain_graph=True, allow_unused=True)[0] is None:
                self._differs("a loss that ignores the size of the whole batch")
            elif self._drops_last and not self._is_even:
                self._differs("dataloader_drop_last, which would drop fewer examples")
        elif isinstance(labels, torch.Tensor) and labels.ndim > 1 and not labels.is_floating_point():
            self._differs("a loss that is a mean over tokens")
        elif not self._is_even:
            self._differs("a short last batch in each epoch")
