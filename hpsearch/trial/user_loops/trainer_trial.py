"""This is the objective of `hpsearch.hyperparameter_search`."""

from collections.abc import Callable
from typing import Any, cast

from transformers import Trainer, TrainingArguments

from hpsearch.trial.user_loops.transformers import TrainerCallback
from hpsearch.trial.user_loops.trial import Trial

_GIVEN = ("data_collator", "train_dataset", "eval_dataset", "processing_class", "compute_metrics")


def make_trainer(
    kind: type[Trainer], kept: dict[str, Any], callbacks: list[Any], args: TrainingArguments, trial: Trial
) -> Trainer:
    """Make a Trainer like the one whose attributes were `kept`."""
    trainer: Any = kind.__new__(kind)
    vars(trainer).update(kept)
    users = Trainer.__new__(Trainer)
    users.model_init = kept["model_init"]
    own: dict[str, Any] = {"model_init": lambda: users.call_model_init(trial)}
    Trainer.__init__(trainer, args=args, callbacks=callbacks, **own, **{name: kept[name] for name in _GIVEN})
    vars(trainer).update(kept | own)
    # `train` makes the model again, and this one must not take memory meanwhile.
    trainer.model = trainer.model_wrapped = trainer.callback_handler.model = None
    return cast(Trainer, trainer)


def run_trainer(
    trial: Trial,
    make_args: Callable[..., TrainingArguments],
    make_trainer: Callable[[TrainingArguments, Trial], Trainer],
    hp_space: Callable[[Trial], dict[str, Any]],
    compute_objective: Callable[[dict[str, float]], Any],
    hp_name: Callable[[Trial], str] | None,
) -> Any:
    drawn, args = hp_space(trial), make_args(output_dir=str(trial.folder))
    for name, value in drawn.items():  # A name that is no argument is for `model_init`.
        if hasattr(args, name):
            old = getattr(args, name)  # The Trainer takes the old type too, which would turn a rate into 0.
            is_like = isinstance(old, str) or (type(old) is int and value == int(value))
            setattr(args, name, type(old)(value) if is_like else value)
    if hp_name:
        trial.set_user_attr("name", name := hp_name(trial))
        args.run_name = name
    callback = TrainerCallback(trial, args, compute_objective)
    trainer = make_trainer(args, trial)
    callback.sets = len(trainer.eval_dataset) if isinstance(trainer.eval_dataset, dict) else 1
    trainer.add_callback(callback)
    trainer.train(resume_from_checkpoint=callback.checkpoint)
    return compute_objective(callback.last_metrics(trainer.state) or trainer.evaluate())
