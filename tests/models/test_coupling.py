"""A task whose examples affect one another gives the same answer in less memory, or says that it may not."""

import json

import pytest

import hpsearch
from tests.rig import distance

MARK = "answer_may_differ"


@pytest.mark.parametrize(
    "name",
    [
        *("Contrastive", "Ranking", "Triplet", "HardestHalf", "Teacher", "MeanLoss", "MovingAverage"),
        *("BatchNormNet", "UnmaskedPadding", "Mixup", "MixupAtTimes", "NumpyNoise"),
    ],
)
def test_it_is_found_and_its_steps_stay_whole(train, name):
    trial = train(name, max_micro_batch=3, params={"epochs": 1})
    assert trial["micro_batch"] == 16 and MARK not in trial.history.attributes
    assert "Steps stay whole in spite of max_micro_batch" in trial.said[-1]
    assert ("must return a sum" in trial.said[0]) == (name == "MeanLoss")


@pytest.mark.parametrize("name", ["ManyDraws", "MaskedInCollate"])
def test_random_draws_are_no_coupling(train, name):
    trial = train(name, max_micro_batch=3)
    assert trial.said == [] and trial.history.findings.coupling.draws and trial["micro_batch"] == 3


def test_split_steps_overrides_both_ways(train):
    asked = train("Contrastive", max_micro_batch=4, split_steps="always")
    assert (asked[MARK], asked["micro_batch"]) == ("examples that affect one another", 4)
    assert train("Base", max_micro_batch=4, split_steps="never")["micro_batch"] == 4
    keys = {"params": {"batch_size": 32, "epochs": 1}, "split_steps": "never"}
    free, tight = train("Tagger", **keys), train("Tagger", **keys, limit_mb=40)
    assert tight["micro_batch"] == 32 and tight["paged_mb"] and distance(tight.weights(), free.weights()) == 0


@pytest.mark.parametrize("name", ["BatchNormNet", "CannotBeRecomputed"])
@pytest.mark.slow
def test_a_step_stays_whole_in_a_third_of_the_memory(train, name):
    free = train(name)
    tight = train(name, limit_mb=int(free["peak_memory_mb"] / 3))
    assert "fits whole" in tight.story and "), with paging." in tight.story
    assert len(tight.said) == 1 and "are paged" in tight.said[0] and tight["micro_batch"] == 16
    assert distance(tight.weights(), free.weights()) == 0 and tight.ending.value == free.ending.value
    assert [path.name for path in tight.folder.root.iterdir() if path.is_file()] == ["trial.log"]


@pytest.mark.slow
def test_our_cnn_with_batch_norm_stays_whole(rig):
    rig.project.reads(100, (600, 1000))
    keys = {"params": {"norm": "batch", "filters": 48, "num_layers": 6, "batch_size": 32}, "metric": "loss"}
    free = rig.train(**keys)
    tight = rig.train(**keys, limit_mb=int(free["peak_memory_mb"] / 2.5))
    assert "fits whole" in tight.story and "with recomputation" in tight.story and tight["micro_batch"] == 32
    assert tight.ending.value == pytest.approx(free.ending.value, rel=1e-5)


def test_a_step_is_not_split_for_padding_and_validation_has_fixed_batches(train):
    trial = train("UnmaskedPadding", params={"batch_size": 32, "learning_rate": 0})
    halves = train("UnmaskedPadding", params={"batch_size": 16, "learning_rate": 0})
    assert (trial["micro_batch"], trial["micro_batch_positions"]) == (32, 32 * 36)
    assert trial.ending.value != pytest.approx(halves.ending.value, rel=1e-3)


@pytest.mark.slow
def test_a_contrastive_batch_that_cannot_fit_whole_does_not_fit(project, study):
    error = project.run(
        "run", study("WideContrastive"), "--memory-limit", "24MB", code=1
    ).stderr.splitlines()[-1]
    assert "for a whole batch" in error and "affect one another" in error and "lower batch_size" in error
    assert "max_length" not in error and project.trials()[0].user_attrs["too_large"] == "batch"


def test_a_coupling_through_rare_examples_is_found_where_no_batch_fits(train):
    assert "for a whole batch" in train("WideSurvival", limit_mb=24).ending.reason


@pytest.mark.slow
def test_the_search_goes_on_with_smaller_batches(project, study):
    start = [{"batch_size": 32}, {"batch_size": 2}]
    path = study("WideContrastive", {"batch_size": [2, 3, 32, 64], "epochs": 1}, trials=3, start=start)
    project.run("run", path, "--memory-limit", "60MB")
    found = [(trial.params["batch_size"], trial.user_attrs["outcome"]) for trial in project.trials()]
    assert found == [(32, "does_not_fit"), (2, "complete"), (3, "complete")]


@pytest.mark.slow
def test_a_trial_that_had_to_be_split_is_marked_wherever_it_is_ranked(project, study):
    run = project.run(
        "run", study("WideBatchNorm", {"epochs": 1}, split_steps="always"), "--memory-limit", "40MB"
    )
    assert "warning: Batches are split in spite of batch norm" in run.stderr and "[marked]" in run.stderr
    assert "This trial is marked: its batches were split in spite of batch norm" in run.stdout
    assert "[marked]" in project.run("list").stdout
    assert "[marked]" in (table := project.run("trials").stdout) and "Trial 0 is marked" in table
    assert json.loads(project.run("status", "--json").stdout)["best"][MARK] == "batch norm"
    project.run("report", "--output", "report.html")
    assert (project.folder / "report.html").read_text().count("[marked]") >= 3
    assert hpsearch.load(workdir=project.work).table()[MARK][0] == "batch norm"


@pytest.mark.slow
def test_evaluate_gives_a_coupled_trials_own_value(project, study):
    result = hpsearch.run(study("Contrastive"), workdir=project.work, devices="cpu", quiet=True)
    assert result.evaluate(devices="cpu")["loss"] == pytest.approx(result.best_trial.value, rel=1e-6)


@pytest.mark.parametrize("most", [1, 3])
def test_a_piece_with_no_supervised_token_adds_nothing(train, most):
    whole, split = train("MaskedTokens"), train("MaskedTokens", max_micro_batch=most)
    assert split.said == [] and distance(split.weights(), whole.weights()) < 1e-5
    assert split.ending.value == pytest.approx(whole.ending.value, rel=1e-5)
