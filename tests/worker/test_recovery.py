"""The ladder's remedies, with real processes."""

import threading

import pytest

from hpsearch.errors import InputError
from hpsearch.worker.ladder import MOST_STALLS
from tests.rig import distance
from tests.support import wait_for


def test_a_passing_squeeze_redoes_the_step_and_the_micro_batch_grows_back(rig):
    task = rig.task("""
    calls = 0

    def loss(self, model, batch):
        self.calls += torch.is_grad_enabled() and (self.calls > 0 or len(batch[1]) == 16)
        if self.calls == 4 and self.study.options:
            self.intruder = torch.ones(76, 2**18)  # Eight examples are 8 MB too many, and four leave 8.
        if self.calls == 8:
            self.intruder = None
        ballast = torch.ones(len(batch[1]), 2**20)
        if torch.is_grad_enabled():
            print("micro-batch of", len(batch[1]))
        return super().loss(model, batch)
    """)
    keys = {"task": task, "params": {"epochs": 12}, "metric": "loss", "limit_mb": 100}
    calm, squeezed = rig.train(**keys), rig.train(**keys, options={"squeeze": True})
    sizes = [
        int(line.split()[-1])
        for line in squeezed.folder.log.read_text().splitlines()
        if line.startswith("micro")
    ]
    assert (squeezed["oom_recoveries"], squeezed["restarts"]) == (2, 0)
    assert sizes[-1] == 16 and 4 in sizes[sizes.index(16) :]
    assert distance(squeezed.weights(), calm.weights()) < 1e-5


def test_validation_has_its_own_budget(rig):
    task = rig.task("""
    def loss(self, model, batch):
        if torch.is_grad_enabled():
            print("micro-batch of", len(batch[1]))
        else:
            ballast = torch.ones(len(batch[1]), 2**22)
        return super().loss(model, batch)
    """)
    trial = rig.train(task=task, limit_mb=50)
    assert trial.ending.outcome == "complete" and "Out of memory validating" in trial.story
    assert trial.folder.log.read_text().count("micro-batch of 16") == 1 + 8  # the probe, and every step


def test_a_model_that_cannot_fit_says_what_it_needs(rig):
    trial = rig.train(task=rig.task("pass"), params={"width": 50_000_000}, limit_mb=100)
    assert (trial.ending.outcome, trial["restarts"]) == ("does_not_fit", 0)
    assert trial["needed_memory_mb"] == 763 and trial["too_large"] == "weights"
    assert "limit of 100 MB for the weights: it asks for 763 MB at once" in trial.ending.reason


def test_host_memory_while_loading_data_is_not_answered_with_smaller_batches(rig):
    task = rig.task("""
    def datasets(self, params):
        return bytearray(200 * 2**20), None
    """)
    trial = rig.train(task=task, limit_mb=50)
    assert trial.ending.outcome == "does_not_fit"
    assert "for the data that it loads" in trial.ending.reason and "is not tensors" in trial.ending.reason
    assert "smaller" not in trial.story and trial["restarts"] == 1


def test_a_neighbour_is_waited_for(rig):
    """A GPU that another process has filled: the allocator refuses, and the driver reports little room."""
    task = rig.task("""
    def loss(self, model, batch):
        if (HERE / "neighbour").exists():
            from hpsearch.devices.cpu import CpuRuntime
            CpuRuntime.room = lambda self: 2**20
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().loss(model, batch)
    """)
    neighbour, folder = rig.project.write("neighbour", ""), rig.project.folder / "trial"
    log = folder / "trial.log"

    def leave():
        wait_for(lambda: log.exists() and log.read_text().count("waiting") >= 2)
        neighbour.unlink()

    threading.Thread(target=leave, daemon=True).start()
    trial = rig.train(task=task, folder=folder)
    assert (trial.ending.outcome, trial["micro_batch"]) == ("complete", 16)
    assert "Other processes leave 1.0 MB" in trial.said[0]
    assert trial.history.lesson["fails"] is None


def test_a_nan_loss_ends_as_diverged(rig):
    params = {"optimizer": "sgd", "learning_rate": 1e38, "max_grad_norm": 0}
    trial = rig.train(task=rig.task("pass"), params=params)
    assert trial.ending.outcome == "diverged" and "became" in trial.ending.reason


def test_a_hung_trial_resumes_from_its_checkpoint(rig):
    task = rig.task("""
    def metrics(self, *arguments):
        if times_here("validations") == 2:
            time.sleep(1000)
        return super().metrics(*arguments)
    """)
    trial = rig.train(task=task, hang_timeout="3s")
    assert "stopped responding" in trial.story
    assert (trial.ending.outcome, trial["resumed_from_step"], trial["optimizer_steps"]) == ("complete", 4, 8)


def test_a_kill_is_no_sign_that_a_trial_does_not_fit(rig):
    task = rig.task("""
    def optimizer(self, model, params):
        return torch.optim.SGD(model.parameters(), 1e-6)

    def metrics(self, *arguments):
        if times_here("validations") == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().metrics(*arguments)
    """)
    trial = rig.train(task=task, params={"width": 500_000, "epochs": 1}, max_micro_batch=1, limit_mb=56)
    assert (trial.ending.outcome, trial["restarts"]) == ("complete", 1)


def test_a_trial_that_always_crashes_is_given_up_on(rig):
    task = rig.task("""
    def model(self, params):
        os.kill(os.getpid(), signal.SIGSEGV)
    """)
    trial = rig.train(task=task)
    assert (trial.ending.outcome, trial["restarts"]) == ("error", MOST_STALLS)
    assert "Segmentation fault" in trial.ending.reason


def test_an_ambiguous_error_that_smaller_batches_do_not_cure_is_kept(rig):
    task = rig.task("""
    def loss(self, model, batch):
        raise RuntimeError(f"cuDNN error: CUDNN_STATUS_NOT_SUPPORTED, call {times_here('calls')}.")
    """)
    trial = rig.train(task=task, params={"batch_size": 2})
    assert trial.ending.outcome == "error"
    assert "call 1." in trial.ending.reason and "call 1." in trial["traceback"]


def test_a_damaged_checkpoint_costs_one_interval(rig):
    task = rig.task("""
    def metrics(self, *arguments):
        if times_here("validations") == 3:
            newest = max(HERE.rglob("step-*"))
            newest.write_bytes(newest.read_bytes()[:-8] + bytes(8))
            os.kill(os.getpid(), signal.SIGKILL)
        return super().metrics(*arguments)
    """)
    hurt, calm = (rig.train(task=task, params={"epochs": 4}, metric="f1_macro") for _ in range(2))
    assert hurt["resumed_from_step"] == 4 and "damaged" in hurt.said[0]
    assert distance(hurt.weights(), calm.weights()) < 1e-5


def test_early_stopping_keeps_the_best_epoch_and_a_fixed_count_turns_it_off(rig):
    task = rig.task("""
    metric, direction = "score", "minimize"

    def space(self):
        return super().space() | {"epochs": 8}

    def model(self, params):
        self.network, self.scores = super().model(params), iter([5, 3, 4, 4, 4, 4, 4, 4])
        return self.network

    def metrics(self, *arguments):
        print("bias", self.network[2].bias[0].item())
        return {"score": next(self.scores)}

    def loss(self, model, batch):
        loss = super().loss(model, batch)
        return loss if model.training or self.study.options else loss._replace(sum=loss.sum * 0)
    """)
    assert rig.train(task=task, patience=2, options={"falling loss": True})["optimizer_steps"] == 32
    early = rig.train(task=task, patience=2)
    assert (early.ending.value, early["best_epoch"], early["optimizer_steps"]) == (3, 2, 16)
    biases = [
        float(line.split()[1])
        for line in early.folder.log.read_text().splitlines()
        if line.startswith("bias")
    ]
    assert early.weights()[-2] == biases[1] != biases[-1]
    assert rig.train(task=task, patience=2, params={"epochs": 8})["optimizer_steps"] == 32


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def loss(self, model, batch): return model(batch[0]).sum()", "must return"),
        ("def loss(self, model, batch): return model(batch[0]).sum(), 1", "outputs, targets"),
        ("def sizes(self, dataset, params): return [1]", "one whole number for each example"),
        ("def datasets(self, params): return [1], []", "the validation set is empty"),
        ("metric = 'acuracy'", "did you mean 'accuracy'"),
        ("metric = 'own'\ndef metrics(self, *_): return {'own': 1}", "needs direction"),
    ],
)
def test_a_misused_interface_is_explained(rig, body, message):
    try:
        reason = rig.train(task=rig.task(body)).ending.reason
    except InputError as error:  # It was found before any trial.
        reason = str(error)
    assert message in reason


def test_parameters_without_a_gradient_are_named(rig):
    task = rig.task("""
    def loss(self, model, batch):
        with torch.no_grad():
            hidden = model[:2](batch[0])
        return super().loss(model[2], (hidden, batch[1]))
    """)
    assert (
        rig.train(task=task)
        .said[0]
        .startswith("2 of 4 trainable parameters get no gradient: 0.weight, 0.bias.")
    )


def test_prepare_runs_once_until_the_data_changes(rig):
    task = rig.task("""
    def prepare(self):
        (self.cache / "made").write_text(str(times_here("prepared")))

    def datasets(self, params):
        print("prepared", (self.cache / "made").read_text())
        return super().datasets(params)
    """)
    logs = []
    for content in ("a", "a", "bb"):
        rig.project.write("data.txt", content)
        logs.append(rig.train(task=task, data={"train": "data.txt"}).folder.log.read_text().split()[1])
    assert logs == ["1", "1", "2"]


def test_an_oom_in_saving_the_best_weights_loses_no_step(rig):
    task = rig.task("""
        def model(self, params):
            from hpsearch.training.saving.checkpoints import Checkpoints

            def refuse(*_):
                (HERE / "refused").touch()
                raise MemoryError

            if not (HERE / "refused").exists():
                Checkpoints.save_best = refuse
            return super().model(params)
    """)
    trial = rig.train(task=task)
    assert (trial.ending.outcome, trial["restarts"], trial["resumed_from_step"]) == ("complete", 1, 4)


def test_the_compiler_is_no_part_of_a_trials_memory_even_beside_a_mapped_file(rig):
    with (rig.project.folder / "large").open("wb") as file:
        file.truncate(400 * 2**20)
    task = rig.task("""
        def model(self, params):
            self.mapped = torch.from_file(str(HERE / "large"), shared=False, size=100 * 2**20)
            torch.compile(nn.Linear(2, 2))
            return super().model(params)
    """)
    trial = rig.train(task=task, limit_mb=30, paging="never")
    assert (trial.ending.outcome, trial["restarts"]) == ("complete", 0)
