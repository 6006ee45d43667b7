"""This callback connects Hugging Face's Trainer to an objective's trial."""

import math
import shutil
import warnings
from collections.abc import Callable, Sized
from pathlib import Path
from typing import Any

import optuna
import torch
import transformers
from transformers import TrainerControl, TrainerState, TrainingArguments

from hpsearch.errors import InputError, nearest
from hpsearch.trial.user_loops.trial import Trial
from hpsearch.util.files import duplicate

_COUNT = "num_items_in_batch"


class TrainerCallback(transformers.TrainerCallback):
    """This reports `monitor` after each evaluation in training, prunes, and saves the trial between steps.

    It changes `args`, so make it before the Trainer. Give `train` the `checkpoint` to resume from.
    """

    def __init__(self, trial: Trial, args: TrainingArguments, monitor: str = "eval_loss") -> None:
        self._trial, self._monitor = trial, monitor
        if args.save_strategy == "best":  # The Trainer would overrule our saves.
            raise InputError(
                'save_strategy="best" cannot be resumed; use "epoch" or "steps" with save_total_limit=1'
            )
        batch_size = args.per_device_train_batch_size * args.gradient_accumulation_steps
        micro_batch, accumulation_steps = trial.split_batch(batch_size, args.per_device_train_batch_size)
        self._is_split = micro_batch < args.per_device_train_batch_size
        if self._is_split:
            args.per_device_eval_batch_size = min(args.per_device_eval_batch_size, micro_batch)
        args.per_device_train_batch_size, args.gradient_accumulation_steps = micro_batch, accumulation_steps
        if not Path(args.output_dir or "").absolute().is_relative_to(trial.folder):
            args.output_dir = str(trial.folder)  # Otherwise trials would share the folder.
        args.save_only_model = args.auto_find_batch_size = False
        args.restore_callback_states_from_checkpoint = True  # This keeps early stopping's count, for one.
        self._is_training = self._is_ours = False

    @property
    def checkpoint(self) -> str | None:
        """Return the checkpoint from which the next `train` should resume, if there is one."""
        return max(map(str, self._folder.glob("step-*")), default=None)

    @property
    def _folder(self) -> Path:
        fold = self._trial.trainings_ended
        return self._trial.resume_folder / f"fold-{fold}" if fold else self._trial.resume_folder

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **given: Any) -> None:
        if str(args.output_dir) in self._trial.folders_used:  # A fold must not load another's best model.
            args.output_dir = str(self._trial.folder / f"fold-{self._trial.trainings_ended}")
        self._trial.folders_used.add(str(args.output_dir))
        if self._is_split:
            _FirstLoss(given["model"], given["train_dataloader"], args, self._trial.split_would_differ)
        if self.checkpoint and not state.global_step:
            warnings.warn(
                "this trial starts over; give train resume_from_checkpoint=callback.checkpoint", stacklevel=1
            )
        reports = {
            "epoch": state.num_train_epochs,
            "steps": math.ceil(state.max_steps / (state.eval_steps or 1)),
        }
        self._trial.resume(state.global_step, reports.get(getattr(args.eval_strategy, "value", "")))
        self._is_training = True

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        # A checkpoint before the evaluation that ends an epoch would make a resumed trial skip it.
        if not control.should_evaluate and not float(state.epoch or 0).is_integer():
            self._save_if_due(state, control)

    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if not control.should_evaluate:
            self._save_if_due(state, control)

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        self._trial.show_life()

    def on_evaluate(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if not self._is_training or not state.global_step:
            return
        metrics, is_last = given["metrics"], state.global_step >= state.max_steps
        if len(self._trial.study.directions) == 1:
            if self._monitor not in metrics:
                if "eval_runtime" not in metrics:  # The evaluation is of another of several named sets.
                    return
                raise InputError(
                    f"the evaluation has no {self._monitor!r}; {nearest(self._monitor, metrics)}"
                )
            self._trial.report(metrics[self._monitor], state.global_step)
        if self._trial.should_prune() and not is_last:
            raise optuna.TrialPruned
        self._save_if_due(state, control)

    def on_save(self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any) -> None:
        """Keep a copy of the checkpoint that appears whole, and that the Trainer's rotation leaves alone."""
        if state.global_step >= state.max_steps:  # From there, the next fold would get other random numbers.
            return
        written = Path(args.output_dir or "", f"checkpoint-{state.global_step}")
        scratch, kept = self._folder / "partial", self._folder / f"step-{state.global_step:012}"
        if not kept.exists():
            shutil.rmtree(scratch, ignore_errors=True)
            shutil.copytree(written, scratch, copy_function=lambda old, new: duplicate(Path(old), Path(new)))
            scratch.rename(kept)
        for older in {*self._folder.glob("step-*"), *([written] if self._is_ours else [])} - {kept}:
            shutil.rmtree(older)
        self._is_ours = False
        self._trial.saved(state.global_step)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._is_training = False
        self._trial.trainings_ended += 1

    def _save_if_due(self, state: TrainerState, control: TrainerControl) -> None:
        is_ending = state.global_step >= state.max_steps or control.should_training_stop
        if self._trial.should_save() and not control.should_save and not is_ending:
            control.should_save = self._is_ours = True


class _FirstLoss:
    """This looks at one micro-batch, to see whether accumulating gives the whole batch's gradient."""

    def __init__(
        self, model: Any, loader: Any, args: TrainingArguments, differs: Callable[[str], None]
    ) -> None:
        size = args.per_device_train_batch_size * args.gradient_accumulation_steps
        self._is_even = isinstance(loader.dataset, Sized) and not len(loader.dataset) % size
        self._drops_last, self._differs = args.dataloader_drop_last, differs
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
        if isinstance(count := inputs.get(_COUNT), torch.Tensor) and loss is not None:
            if torch.autograd.grad(loss, count, retain_graph=True, allow_unused=True)[0] is None:
                self._differs("a loss that ignores the size of the whole batch")
            elif self._drops_last and not self._is_even:
                self._differs("dataloader_drop_last, which would drop fewer examples")
        elif isinstance(labels, torch.Tensor) and labels.ndim > 1 and not labels.is_floating_point():
            self._differs("a loss that is a mean over tokens")
        elif not self._is_even:
            self._differs("a short last batch in each epoch")
