"""One trial's error is its own, and a full disk or a killed container loses nothing."""

import pytest

from hpsearch.api import places
from hpsearch.errors import HpsearchError
from hpsearch.storage.leases import History
from tests.harness import Bench, take
from tests.rig import POINTS

OBJECTIVE = {"objective": "own.py:train", "direction": "minimize"}


def outcomes(project):
    return [trial.user_attrs["outcome"] for trial in project.trials()]


def test_bad_input_that_comes_of_a_parameter_fails_that_trial_alone(project):
    body = """
    def sizes(self, dataset, params):
        return [1] * (len(dataset) - params["width"] % 2)
    """
    project.write("task.py", POINTS + body)
    starts = [{"width": width} for width in (3, 4)]
    project.run("run", project.study(task="task.py:Points", params={"width": [3, 4]}, trials=2, start=starts))
    assert outcomes(project) == ["error", "complete"]
    assert "sizes must give one whole number" in project.trials()[0].user_attrs["reason"]


@pytest.mark.slow
def test_a_pair_that_always_raises_neither_ends_the_search_nor_draws_it(project):
    project.write(
        "own.py",
        """
        def train(trial):
            pair = trial.suggest_categorical("a", "xy") + trial.suggest_categorical("b", "xy")
            assert pair != "xx"
            return trial.suggest_float("x", 0, 1) + pair.count("y")
        """,
    )
    starts = [{"a": "y", "b": "y"}, *({"a": "x", "b": "x", "x": place / 10} for place in range(6))]
    project.run("run", project.study(**OBJECTIVE, trials=22, start=starts))
    assert outcomes(project)[1:7] == ["error"] * 6 and outcomes(project)[7:].count("complete") >= 12


@pytest.mark.parametrize(
    "save", ["torch.save(torch.ones(10**6), '/dev/full')", "open('/dev/full', 'wb', 0).write(b'1')"]
)
def test_a_full_disk_stops_the_run_and_keeps_the_checkpoint(rig, save):
    rig.project.write(
        "own.py",
        f"""
        import torch
        def train(trial):
            trial.resume_folder.mkdir()
            (trial.resume_folder / "good.pt").touch()
            {save}
        """,
    )
    with pytest.raises(HpsearchError, match="the disk is full"):
        rig.train(**OBJECTIVE)
    assert list(rig.project.folder.glob("trial-0/files/*/good.pt"))


def test_a_trial_that_dies_with_its_worker_is_next_run_with_less_in_memory(rig, tmp_path):
    work = places.work_folder(tmp_path / "bench")
    bench = Bench(places.open_database(work, None, create=True), work).create()
    for is_released in (False, True):
        lease = take(member := bench.worker())
        if is_released:
            lease.release()
        member.leave()
        again = take(other := bench.worker())
        assert again.history.lost_its_worker != is_released
        again.release()
        other.leave()

    task, history = rig.task("pass"), History(lost_its_worker=True)
    first = rig.train(task=task, history=history)
    assert "killed while training (together with its worker)" in first.story and first["micro_batch"] == 16
    assert history.contingency.fallback
    smaller = history.contingency.fallback.model_copy(update={"train": 8})
    second = History(
        lost_its_worker=True,
        deaths=1,
        contingency=history.contingency.model_copy(update={"fallback": smaller}),
    )
    assert "with less in memory at once" in rig.train(task=task, history=second).story
