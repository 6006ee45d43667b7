"""Plain Optuna around the plain loop."""

import time

import optuna
import torch

from benchmarks.peers.plain import Trainer, read_csv


def search(
    train: str,
    validation: str,
    space: dict,
    device: str,
    precision: str,
    seed: int,
    goal: float,
    deadline: float,
) -> float:
    """The best validation accuracy, as soon as it reaches `goal` or the clock reaches `deadline`."""
    training, held_out, seen = read_csv(train), read_csv(validation), [0.0]
    torch.manual_seed(seed)

    def objective(trial: optuna.Trial) -> float:
        trainer = Trainer(training, params := _suggested(trial, space), device, precision)
        for epoch in range(params["epochs"]):
            late = any(time.time() > deadline for _ in trainer.epoch())
            if not late:
                seen.append(trainer.accuracy(held_out))
                trial.report(seen[-1], epoch)
            if late or seen[-1] >= goal:
                trial.study.stop()
                break
            if trial.should_prune():
                raise optuna.TrialPruned
        return seen[-1]

    optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed)).optimize(
        objective
    )
    return max(seen)


def _suggested(trial: optuna.Trial, space: dict) -> dict:
    params = dict(space)
    for name, setting in space.items():
        if isinstance(setting, list):
            params[name] = trial.suggest_categorical(name, setting)
        elif isinstance(setting, dict):
            suggest = trial.suggest_int if isinstance(setting["low"], int) else trial.suggest_float
            params[name] = suggest(name, setting["low"], setting["high"], log=setting["log"])
    return params
