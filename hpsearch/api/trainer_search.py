"""This is `Trainer.hyperparameter_search`, with each trial in a process of its own."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import transformers
from transformers.integrations.integration_utils import get_reporting_integration_callbacks
from transformers.trainer import DEFAULT_CALLBACKS, DEFAULT_PROGRESS_CALLBACK
from transformers.trainer_utils import BestRun, default_compute_objective, default_hp_space_optuna

from hpsearch.api.result import Result
from hpsearch.api.search import run
from hpsearch.errors import InputError
from hpsearch.trial.user_loops.trainer_trial import make_trainer, run_trainer

# Optuna's backend takes these, and a trial in a fresh process has no need of them.
_NEEDLESS = ("gc_after_trial", "catch", "load_if_exists")
# A trial's Trainer makes these anew, for its own device and parameters.
_MADE_ANEW = {
    *("args", "model", "model_wrapped", "optimizer", "lr_scheduler", "accelerator", "gather_function"),
    *(
        "callback_handler",
        "control",
        "state",
        "_memory_tracker",
        "_train_batch_size",
        "_created_lr_scheduler",
    ),
    *("_loggers_initialized", "_eval_dataloaders", "_tr_loss", "_trial", "current_flos", "is_in_train"),
}
_OF_ONE_RUN = ("output_dir", "logging_dir", "run_name")  # These often have a date, or a temporary name.


def hyperparameter_search(
    trainer: transformers.Trainer,
    hp_space: Callable[[Any], dict[str, Any]] | None = None,
    compute_objective: Callable[[dict[str, float]], Any] | None = None,
    n_trials: int = 20,
    direction: str | list[str] = "minimize",
    backend: str | None = None,
    hp_name: Callable[[Any], str] | None = None,
    **options: Any,
) -> BestRun | list[BestRun]:
    """Take the arguments of `Trainer.hyperparameter_search` and of `run`. A `run_summary` is the `Result`."""
    if trainer.model_init is None:
        raise InputError("each trial needs a new model, so give the Trainer a model_init in place of a model")
    if getattr(backend, "value", backend) not in (None, "optuna", "hpsearch"):
        raise InputError(f"backend: write hp_space as for Optuna, not for {backend}, and leave backend out")
    if options.pop("n_jobs", 1) != 1:
        raise InputError('n_jobs: name a device for each job instead, like devices="0,1" or "cpu,cpu"')
    usual: dict[str, Any] = {
        "trials": n_trials,
        "name": options.pop("study_name", None) or type(trainer).__name__,
    }
    usual |= {"devices": "cpu"} if trainer.args.use_cpu else {}
    objective = partial(
        run_trainer,
        make_args=_maker_of_args(trainer.args),
        make_trainer=_maker_of_trainers(trainer),
        hp_space=hp_space or default_hp_space_optuna,
        compute_objective=compute_objective or default_compute_objective,
        hp_name=hp_name,
    )
    result = run(
        objective, direction=direction, **usual | {k: v for k, v in options.items() if k not in _NEEDLESS}
    )
    return _best_runs(result)


def _best_runs(result: Result) -> BestRun | list[BestRun]:
    if len(result.study.directions) > 1:
        return [BestRun(str(best.number), best.values, best.params, result) for best in result.best_trials]
    return BestRun(str(result.best_trial.number), result.best_value, result.best_params, result)


def _maker_of_args(args: transformers.TrainingArguments) -> Callable[[], transformers.TrainingArguments]:
    names = [one.name for one in dataclasses.fields(args) if one.init and one.name not in _OF_ONE_RUN]
    return partial(type(args), **{name: getattr(args, name) for name in names if name != "hub_token"})


def _maker_of_trainers(trainer: transformers.Trainer) -> Callable[..., transformers.Trainer]:
    """Keep all that the user or a subclass has set, since a subclass's own arguments cannot be known."""
    built_in = [*DEFAULT_CALLBACKS, DEFAULT_PROGRESS_CALLBACK, transformers.PrinterCallback]
    built_in += get_reporting_integration_callbacks(trainer.args.report_to)  # type: ignore[no-untyped-call]
    callbacks = [one for one in trainer.callback_handler.callbacks if type(one) not in built_in]
    kept = {name: value for name, value in vars(trainer).items() if name not in _MADE_ANEW}
    return partial(make_trainer, type(trainer), kept, callbacks)
