"""Sweep files run as they are, with the real W&B and Hydra."""

import pytest

LOGGING = """
import sys, wandb

wandb.login()
run = wandb.init(project="mine", config={"size": 0, "kept": 7}, mode="online")
wandb.config.update({"size": -1})
assert sys.argv[1:] == [f"--size={run.config.size}", "--optim={'lr': 1e-05}"] and wandb.config.kept == 7
for epoch in range(4):
    loss = abs(run.config.size - 8) + wandb.config.optim["lr"] + 1 / (epoch + 1)
    print(f"val/loss {loss:.1f}")
    (wandb if epoch % 2 else run).log({"val/loss": loss, "epoch": epoch})
run.finish()
print("val/loss 99")
"""
SWEEP = """
program: train.py
project: mine
method: random
metric: {name: val/loss, goal: minimize}
run_cap: 2
parameters:
  size: {distribution: q_log_uniform_values, min: 8, max: 800, q: 8}
  optim:
    parameters:
      lr: {value: 1e-5}
"""


def test_the_metric_comes_from_wandb_log_with_no_account(project):
    project.environment["HOME"] = str(project.folder)
    project.write("train.py", LOGGING)
    project.run("run", project.write("sweep.yaml", SWEEP))
    trials = project.trials("sweep")
    assert len(trials) == 2 and not (project.folder / "wandb").exists()
    for trial in trials:
        curve = [abs(trial.params["size"] - 8) + 1e-5 + 1 / count for count in (1, 2, 3, 4)]
        assert (list(trial.intermediate_values.values()), trial.value) == (curve, curve[-1])
        assert trial.params["size"] % 8 == 0


HYDRA = """
import hydra

@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config):
    for epoch in range(1, 7):
        print(f"accuracy: {config.optim.rate * epoch}")

main()
"""
GRID = """
program: train.py
method: grid
metric: {name: accuracy, goal: maximize, target: TARGET}
parameters: {optim.rate: {values: [1, 2, 3, 4, 5, 6]}}
early_terminate: {type: hyperband, min_iter: 2, eta: 2}
command: ["${env}", "${interpreter}", "${program}", "${args_no_hyphens}"]
"""


@pytest.mark.slow
def test_a_hydra_sweep_stops_weak_trials_at_its_bands_and_ends_at_its_target(project):
    project.write("train.py", HYDRA)
    project.write("config.yaml", "optim: {rate: 0}")
    project.run("run", project.write("whole.yaml", GRID.replace("TARGET", "99")))
    trials = project.trials("whole")
    rates = [trial.params["optim.rate"] for trial in trials]
    for count, trial in enumerate(trials, 1):
        fails_the_first = sorted(rates[:count], reverse=True).index(rates[count - 1]) > count // 2
        assert (len(trial.intermediate_values) == 2) == fails_the_first
    assert sorted(rates) == [1, 2, 3, 4, 5, 6] and "PRUNED" in {trial.state.name for trial in trials}
    project.run("run", project.write("short.yaml", GRID.replace("TARGET", "6")))
    assert len(project.trials("short")) == 1
