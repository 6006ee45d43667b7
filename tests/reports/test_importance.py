"""Importances of functions whose true ones are known."""

import math
import random

import optuna
import pytest
from optuna.samplers import RandomSampler, TPESampler

from hpsearch.reports.importance import estimate
from hpsearch.storage import plain_optuna
from hpsearch.storage.studies import StoredStudy


def found(objective, trials, sampler=RandomSampler):
    study = optuna.create_study(sampler=sampler(seed=0))
    study.optimize(objective, trials)
    definition = plain_optuna.definition_of(study)
    return estimate(
        StoredStudy("a", definition, study, [plain_optuna.as_ours(t, definition) for t in study.trials], [])
    )


def numbers(trial, names, bound=1):
    return [trial.suggest_float(name, -bound, bound) for name in names]


def one_choice_decides(trial):
    kind, rate = (
        trial.suggest_categorical("a", ["good", "bad"]),
        trial.suggest_float("b", 1e-4, 0.1, log=True),
    )
    trial.suggest_float("c", 0, 1)
    return (0.1 if kind == "good" else 0.9) + 0.01 * abs(math.log10(rate) + 2.5)


def linear(trial):
    a, b, _ = numbers(trial, "abc")
    return 3 * a + b


def ishigami(trial):
    a, b, c = numbers(trial, "abc", math.pi)
    return math.sin(a) + 7 * math.sin(b) ** 2 + 0.1 * c**4 * math.sin(a)


def only_together(trial):
    numbers(trial, "c")
    return trial.suggest_categorical("a", ["x", "y"]) == trial.suggest_categorical("b", ["x", "y"])


def conditional(trial):
    kind = trial.suggest_int("a", 0, 1)
    numbers(trial, "bc" if kind else "c")
    return kind


def one_explodes(trial):
    a, _, _ = numbers(trial, "abc")
    return 1e6 if trial.number == 7 else a


def one_choice_diverges(trial):
    b, _ = numbers(trial, "bc")
    return math.inf if trial.suggest_int("a", 0, 1) else b / 1000


def always_cut(trial):
    value = one_choice_decides(trial)
    trial.report(value + 1, 1)
    if value > 0.5:
        raise optuna.TrialPruned
    return value


@pytest.mark.parametrize(
    ("objective", "trials", "sampler", "truth"),
    [
        (one_choice_decides, 30, TPESampler, (1, 0, 0)),
        (linear, 30, TPESampler, (0.9, 0.1, 0)),
        (ishigami, 300, RandomSampler, (0.448, 0.356, 0.196)),
        (only_together, 30, RandomSampler, (0.5, 0.5, 0)),
        (conditional, 30, RandomSampler, (1, 0, 0)),
        (always_cut, 30, RandomSampler, (1, 0, 0)),
        (one_explodes, 60, RandomSampler, (1, 0, 0)),
        (one_choice_diverges, 40, RandomSampler, (14 / 15, 1 / 15, 0)),  # at one range beyond the worst
    ],
)
def test_known_functions(objective, trials, sampler, truth):
    assert found(objective, trials, sampler).shares == pytest.approx(
        dict(zip("abc", truth, strict=True)), abs=0.05
    )


def noise(trial):
    return random.Random(sum(numbers(trial, "abcdef"))).gauss()


@pytest.mark.parametrize(
    ("objective", "trials", "why"),
    [
        (linear, 0, "10 with a value are needed, and there are 0"),
        (linear, 9, "10 with a value are needed, and there are 9"),
        (noise, 11, "12 with a value are needed"),
        (noise, 20, "no parameter matters beyond chance"),
        (lambda trial: 0 * linear(trial), 12, "do not differ"),
        (lambda trial: trial.number, 12, "do not differ"),
    ],
)
def test_none_are_invented(objective, trials, why):
    shares, note = found(objective, trials)
    assert shares == {} and why in note
