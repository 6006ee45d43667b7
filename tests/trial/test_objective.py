"""A training loop that is the user's own."""

import pytest

import hpsearch
from hpsearch.errors import InputError
from tests.harness import empty_database

OBJECTIVE = {"objective": "train.py:objective", "direction": "minimize"}


@pytest.mark.slow
def test_an_existing_optuna_objective_runs_unchanged(project):
    project.write(
        "train.py",
        """
        import os, sys
        import numpy as np
        import optuna
        from torch.utils.data import DataLoader

        def objective(trial):
            x = trial.suggest_float("x", -5, 5)
            layers = trial.suggest_categorical("layers", [(8,), (8, 8)])
            assert trial.suggest_categorical("kind", {"only": 1}.keys()) == "only"
            trial.set_user_attr("which", trial.suggest_categorical("f", [lambda: 0, lambda: 1])())
            if len(layers) == 2:
                x += trial.suggest_int("second", 1, 3)
            trial.set_user_attr("pid", os.getpid())
            trial.set_user_attr("fixed", np.float32(trial.suggest_float("y", 0, 1)))
            print('Finished {"outcome": "pruned"}')
            batches = iter(DataLoader(range(100), num_workers=2))
            next(batches)
            for step in range(3):
                trial.report(x**2 + step, step)
                if trial.should_prune():
                    raise optuna.TrialPruned()
            return x**2

        if __name__ == "__main__":
            optuna.create_study().optimize(objective, n_trials=3)
        """,
    )
    result = project.run("run", project.study(**OBJECTIVE, trials=14, params={"y": 0.5, "z": 1}))
    trials = project.trials()
    assert {trial.user_attrs["outcome"] for trial in trials} == {"complete", "pruned"}
    assert (
        len({trial.user_attrs["pid"] for trial in trials})
        == len({trial.params["x"] for trial in trials})
        == 14
    )
    for trial in trials:
        assert ("second" in trial.params) == (trial.params["layers"] == "(8, 8)")
        assert trial.value == (trial.params["x"] + trial.params.get("second", 0)) ** 2
        assert trial.user_attrs["fixed"] == 0.5
        assert trial.params["f"] == f"<lambda> {trial.user_attrs['which']}"
    assert result.stderr.count("sets z, which the objective did not ask for") == 1
    assert 'Finished {"outcome"' in project.log() and project.processes() == []


def test_after_an_oom_it_is_rerun_with_the_same_parameters_and_a_smaller_micro_batch(project):
    project.write(
        "train.py",
        """
        import torch

        def objective(trial):
            rate = trial.suggest_float("rate", 0, 1)
            micro_batch, steps = trial.split_batch(24)
            with (trial.folder / "calls").open("a") as file:
                print(rate, micro_batch, steps, file=file)
            return torch.ones(micro_batch, 10 * 2**18).mean()
        """,
    )
    project.run("run", project.study(**OBJECTIVE), "--memory-limit", "50MB")
    (trial,), (calls,) = project.trials(), project.trial_files("0/files/calls")
    rate = trial.params["rate"]
    assert calls.read_text().splitlines() == [f"{rate} {size} {24 // size}" for size in (24, 12, 6, 3)]
    assert (trial.value, trial.user_attrs["micro_batch"], trial.user_attrs["oom_recoveries"]) == (1, 3, 3)


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("return [1]", "complete"),
        ("return float('nan')", "diverged"),
        ("return len(bytearray(2**30))", "does_not_fit"),
        ("sys.exit(3)", "error"),
        ("return 1, 2", "error"),
    ],
)
def test_outcomes(rig, body, outcome):
    rig.project.write("train.py", f"import sys, time\ndef objective(trial): {body}")
    assert rig.train(**OBJECTIVE, limit_mb=100).ending.outcome == outcome


@pytest.mark.parametrize(
    ("start", "line"),
    [
        ("import optuna\ndef main(): optuna.create_study().optimize(objective)", "main()"),
        ("import hpsearch\n", "hpsearch.run(__file__[:-8] + 'study.toml')"),
    ],
)
def test_a_search_at_the_top_level_is_caught_with_the_line_to_guard(rig, start, line):
    rig.project.write("train.py", f"def objective(trial): return 1\n{start}\n{line}\n")
    with pytest.raises(InputError, match=r"train.py, line 4, .* under if __name__") as error:
        rig.train(**OBJECTIVE)
    assert line in str(error.value)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def objectve(trial): return 1", "has no objective; did you mean 'objectve'"),
        ("import absent_module", r'(?s)train.py", line 1.*No module named'),
        ("def objective(:", r'(?s)train.py", line 1.*SyntaxError'),
    ],
)
def test_mistakes_in_the_file(rig, code, message):
    rig.project.write("train.py", code)
    with pytest.raises(InputError, match=message):
        rig.train(**OBJECTIVE)


def test_a_step_that_the_database_cannot_hold_fails_only_its_trial(project, server):
    project.write("train.py", "def objective(trial): return trial.report(1, 2**31 - trial.number) or 1")
    url = empty_database(server).render_as_string(hide_password=False)
    result = hpsearch.run(
        project.study(**OBJECTIVE, trials=2), devices="cpu", storage=url, workdir=project.work, quiet=True
    )
    first, second = result.stored.trials
    assert "at most 2,147,483,647" in first.user_attrs["reason"] and second.intermediate_values == {
        2**31 - 1: 1
    }
