"""The probe, against the operating system's limit."""

import pytest

from hpsearch.protocol.jobs import MemoryFindings
from hpsearch.storage.leases import History
from tests.rig import distance

# Each example holds exactly 4 MB while it is on the device.
HEAVY = """
def loss(self, model, batch):
    with (HERE / "sizes").open("a") as file:
        print(len(batch[1]), file=file)
    ballast = torch.ones(len(batch[1]), 2**20)
    return super().loss(model, batch)
"""


@pytest.mark.parametrize(("limit_mb", "most"), [(10, 2), (50, 12), (160, 40)])
def test_it_finds_what_a_real_limit_allows(rig, limit_mb, most):
    trial = rig.train(task=rig.task(HEAVY), params={"batch_size": 64, "epochs": 1}, limit_mb=limit_mb)
    assert 0.7 * most - 1 < trial["micro_batch"] <= most
    assert (trial.ending.outcome, trial["oom_recoveries"], trial["optimizer_steps"]) == ("complete", 0, 1)
    # The peak comes from the kernel's count of resident memory, so it is only an estimate.
    assert 0.95 * 4 * trial["micro_batch"] - 1 <= trial["peak_memory_mb"] <= limit_mb


def test_one_attempt_when_everything_fits_and_never_above_the_batch(rig):
    trial = rig.train(task=rig.task(HEAVY), params={"batch_size": 12})
    assert "(1 attempt)" in trial.story
    assert trial["micro_batch"] == max(map(int, (rig.project.folder / "sizes").read_text().split())) == 12


def test_max_micro_batch_bounds_training_and_validation(rig):
    """Once whole batches have been compared with split ones."""
    trial = rig.train(task=rig.task(HEAVY), max_micro_batch=5)
    assert (
        trial["micro_batch"] == max(map(int, (rig.project.folder / "sizes").read_text().split()[-40:])) == 5
    )


def test_it_leaves_no_trace(rig):
    """After many attempts or after one, the weights are the same to the bit."""
    task = rig.task(
        HEAVY
        + """
def model(self, params):
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
"""
    )
    searched = rig.train(task=task, limit_mb=30, split_steps="always")
    direct = rig.train(task=task, max_micro_batch=searched["micro_batch"], split_steps="always")
    assert "(1 attempt)" in direct.story and "(1 attempt)" not in searched.story
    assert distance(searched.weights(), direct.weights()) == 0


def test_known_bounds_make_it_one_attempt(rig):
    task = rig.task(HEAVY)
    first = rig.train(task=task, limit_mb=30)
    taught = MemoryFindings(fits=first.history.lesson["fits"], fails=first.history.lesson["fails"])
    second = rig.train(task=task, limit_mb=30, history=History(findings=taught))
    assert "(1 attempt)" in second.story
    assert second["micro_batch"] == first["micro_batch"] < 16


def test_rare_long_reads_are_foreseen_and_do_not_shrink_the_rest(rig):
    rig.project.reads(300, long=[12_000] * 8)
    trial = rig.train(params={"filters": 48, "num_layers": 2, "batch_size": 64, "epochs": 1}, limit_mb=60)
    assert "the worst batch does not fit" in trial.story
    assert (trial.ending.outcome, trial["oom_recoveries"]) == ("complete", 0)
    assert trial["micro_batch"] > 30 and 12_000 <= trial["micro_batch_positions"] < 30_000


@pytest.mark.slow
def test_a_read_that_does_not_fit_alone_is_recomputed(rig):
    rig.project.reads(60, long=[20_000] * 4)
    params = {"filters": 48, "num_layers": 8, "dilation_rate": 1, "epochs": 1, "optimizer": "sgd"}
    tight, free = rig.train(params=params, limit_mb=85), rig.train(params=params)
    assert "with recomputation" in tight.story
    assert distance(tight.weights(), free.weights()) < 1e-5


@pytest.mark.parametrize(
    "end",
    [
        "os.kill(os.getpid(), signal.SIGKILL)",
        "os.abort()",
        "raise RuntimeError('could not create a primitive')",
    ],
)
def test_a_killed_or_poisoned_probe_goes_on_from_its_bounds(rig, end):
    task = rig.task(f"""
    def loss(self, model, batch):
        if len(batch[1]) > 5:
            assert times_here(f"tried {{len(batch[1])}} {{torch.is_grad_enabled()}}") == 1
            {end}
        return super().loss(model, batch)
    """)
    trial = rig.train(task=task)
    assert (trial.ending.outcome, trial["micro_batch"]) == ("complete", 5)
    assert 1 < trial["restarts"] <= 6


def test_under_a_tight_limit_the_cnn_leaves_its_heap_room_and_a_long_read_still_fits(rig):
    rig.project.reads(300, (120, 180), long=[3500] * 4)
    params = {"filters": 128, "num_layers": 4, "kernel_size": 9, "batch_size": 64, "epochs": 1}
    trial = rig.train(params=params, limit_mb=80)
    fits = trial.history.findings.fits
    assert (trial["oom_recoveries"], trial["restarts"], trial["optimizer_steps"]) == (0, 0, 4), trial.story
    assert 3500 < trial["micro_batch_positions"] <= fits and trial["peak_memory_mb"] <= 80
    assert 4 <= trial["micro_batch"] < 0.6 * fits / 150


@pytest.mark.parametrize(("samples", "largest"), [(False, 256), (True, 16)])
def test_validation_takes_larger_micro_batches_unless_it_draws(rig, samples, largest):
    task = rig.task(f"""
    def datasets(self, params):
        train, validation = super().datasets(params)
        return train, validation * 40

    def sizes(self, dataset, params):
        return [8 + (index % 64 == 63) for index in range(len(dataset))]

    def batch(self, dataset, indices, seeds):
        sizes = [8 + (index % 64 == 63) for index in indices]
        assert sizes == sorted(sizes, reverse=True)
        return super().batch(dataset, indices, seeds)

    def loss(self, model, batch):
        (HERE / f"size-{{model.training}}-{{len(batch[1])}}").touch()
        return super().loss(model, (batch[0] + (1e-9 * torch.rand(()) if {samples} else 0), batch[1]))
    """)
    assert rig.train(task=task, params={"epochs": 1}).ending.outcome == "complete"
    sizes = [int(note.name.rpartition("-")[2]) for note in rig.project.folder.glob("size-False-*")]
    assert largest <= max(sizes) < 1.2 * largest


def test_a_bound_from_a_trial_that_was_larger_after_all_is_dropped(rig):
    trial = rig.train(task=rig.task("pass"), history=History(findings=MemoryFindings(failed_elsewhere=4)))
    assert trial["micro_batch"] == 16 and "does not fit" not in trial.story
