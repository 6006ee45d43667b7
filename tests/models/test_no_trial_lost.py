"""If one operation fits, the trial finishes."""

import json

import pytest

from tests.rig import distance


@pytest.mark.parametrize("name", ["LongText", "UnknownSizes"])
@pytest.mark.slow
def test_attentions_fast_path_costs_no_trial(train, name):
    trial = train(name, limit_mb=100, params={"epochs": 1})
    assert (trial.ending.outcome, trial["oom_recoveries"], trial.said) == ("complete", 0, [])


def test_the_fourier_convolution_costs_no_trial(rig):
    rig.project.reads(40, (100, 140), long=[1200] * 4)
    trial = rig.train(params={"filters": 512, "num_layers": 2, "kernel_size": 9, "epochs": 1}, limit_mb=120)
    assert trial.ending.outcome == "complete" and trial.history.findings.fits >= 1200


def test_the_buffers_of_matrix_products_cost_no_trial(rig):
    task = rig.task("""
        def loss(self, model, batch):
            torch.ones(500, 500) @ torch.ones(500, 500)
            torch.ones(5 * 2**20)
            return super().loss(model, batch)
    """)
    trial = rig.train(task=task, params={"epochs": 1}, precision="fp32", limit_mb=24)
    assert (trial.ending.outcome, trial["oom_recoveries"]) == ("complete", 0)


@pytest.mark.slow
def test_probe_names_the_long_example_without_sizes(project, study):
    (found,) = json.loads(project.run("probe", study("UnknownSizes"), "--json").stdout)
    assert found["longest"] == "example 15 (size 2,000)"


@pytest.mark.parametrize("name", ["Tagger", "PaddedWithZeros", "PaddedOnTheLeft"])
def test_ragged_outputs_give_the_same_metric_in_any_memory(train, name):
    keys = {"params": {"batch_size": 32, "learning_rate": 1e-5, "epochs": 1}}
    free, tight = train(name, **keys), train(name, **keys, limit_mb=40)
    assert free["micro_batch"] == 32 > tight["micro_batch"] and 0.1 < free.ending.value < 0.9
    assert tight.ending.value == pytest.approx(free.ending.value, rel=1e-3)


def test_a_metric_that_counts_padding_is_refused(train):
    assert "counts padded positions" in train("CountsPadding", max_micro_batch=4).ending.reason


@pytest.mark.slow
def test_an_optimizers_state_is_paged_with_the_same_updates(train):
    free, tight = (
        train("HeavyWeights", limit_mb=limit, params={"learning_rate": 1e-4}) for limit in (4000, 140)
    )
    assert "It is paged" in tight.story and tight["micro_batch"] == 16
    assert distance(tight.weights(), free.weights()) == 0


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.slow
def test_so_is_that_of_one_huge_table_through_a_kill(train, optimizer):
    params = {"optimizer": optimizer}
    tight = train("OneHugeTable", limit_mb=85, params=params, options={"kill": True})
    assert "It is paged" in tight.story and tight["resumed_from_step"] > 0
    assert distance(tight.weights(), train("OneHugeTable", params=params).weights()) < 1e-6


def test_a_gradient_whose_norm_overflows_is_clipped(train):
    assert train("HeavyWeights", params={"epochs": 2})["optimizer_steps"] == 8


@pytest.mark.slow
def test_weights_beyond_the_limit_are_trained_and_evaluated(train):
    keys = {"params": {"learning_rate": 1e-4, "epochs": 1}}
    free, tight = train("HeavyWeights", **keys), train("HeavyWeights", **keys, limit_mb=30)
    assert distance(tight.weights(), free.weights()) == 0 and tight["micro_batch"] == 16
    assert tight.evaluate()["loss"] == free.evaluate()["loss"] and "fewer weights" in tight.said[0]
    never = train("HeavyWeights", **keys, limit_mb=30, paging="never").ending
    assert (
        never.outcome == "does_not_fit"
        and "for the weights" in never.reason
        and 'paging is "never"' in never.reason
    )


@pytest.mark.parametrize(
    ("name", "metric"),
    [("ManyClasses", "accuracy"), ("ManyClasses", "auroc"), ("OwnMetricOfManyClasses", None)],
)
@pytest.mark.slow
def test_validation_takes_no_memory_for_examples_times_classes(train, name, metric):
    keys = {"options": {"classes": 18_000}, "metric": metric, "params": {"learning_rate": 0.3}}
    trial = train(name, limit_mb=40, **keys)  # the outputs are 206 MB
    assert trial.ending.value > 0.6 and trial["oom_recoveries"] == 0


@pytest.mark.slow
def test_nor_do_evaluate_and_predict(project, study):
    limit = ["--memory-limit", "40MB"]
    project.run("run", study("ManyClasses", {"learning_rate": 0.3}, options={"classes": 18_000}), *limit)
    found = json.loads(project.run("evaluate", "--json", *limit).stdout)
    assert found["accuracy"] == project.trials()[0].value and found["auroc"] > 0.6
    rows = project.run("predict", "cases.py", *limit).stdout.splitlines()[1:]
    assert len(rows) == 3000 and {row.split(",")[1] for row in rows} >= {"0", "17999"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Adagrad", "Rprop"])
def test_so_is_that_of_a_tasks_own_optimizer(train, kind):
    keys = {"options": {"optimizer": kind}, "params": {"epochs": 1}}
    tight = train("HeavyWithOwnOptimizer", limit_mb=115, **keys)
    assert "It is paged" in tight.story
    assert distance(tight.weights(), train("HeavyWithOwnOptimizer", **keys).weights()) == 0


def test_a_large_constant_buffer_is_not_copied(train):
    assert train("LargeBuffer", limit_mb=40)["restarts"] == 0


def test_mapped_weights_do_not_count_in_training_or_in_use(train):
    trial = train("MappedWeights", limit_mb=30)
    assert trial.evaluate()["loss"] == pytest.approx(trial.ending.value, rel=1e-5)


def test_mapped_tensors_do_not_count(train):
    assert train("MappedData", limit_mb=30).ending.outcome == "complete"


@pytest.mark.slow
def test_nor_does_a_compiler(project, study):
    caches = {
        "TORCHINDUCTOR_CACHE_DIR": str(project.folder / "compiled"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    project.run(
        "run", study("Compiled", {"epochs": 1}), "--memory-limit", "30MB", env=project.environment | caches
    )
    assert (
        any((project.folder / "compiled").rglob("*.so")) and project.trials()[0].user_attrs["restarts"] == 0
    )


def test_what_did_not_fit_is_named(rig):
    task = rig.task("""
    def loss(self, model, batch):
        ballast = torch.ones(len(batch[1]), 2**25 if model.training == self.study.options["training"] else 1)
        return super().loss(model, batch)
    """)
    for training, subject in [(True, "example"), (False, "validation")]:
        trial = rig.train(task=task, limit_mb=30, options={"training": training})
        assert (trial.ending.outcome, trial["too_large"]) == ("does_not_fit", subject)
