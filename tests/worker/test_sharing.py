"""Several workers on a device that `auto` chose. Steps sleep, so that no speed of this machine matters."""

import signal

import psutil
import pytest

import hpsearch
from hpsearch.memory.devices import part_of
from hpsearch.protocol.jobs import Device
from hpsearch.util.units import MB
from hpsearch.worker.seats import Seat, SharedDevice
from hpsearch.worker.sharing import Needs, room_for
from tests.harness import invoke
from tests.rig import POINTS
from tests.support import require, wait_for

GB = 1024 * MB
GPU = Device(kind="cuda", label="cuda:0", name="", memory=24 * GB, capacity=23 * GB, threads=16)


def start(project, body, *options, **keys):
    require(psutil.cpu_count(logical=False) >= 2, "two cores")
    project.environment["OMP_NUM_THREADS"] = "2"
    project.write("task.py", f"{POINTS}\nclass Mine(Points):{body}")
    keys = {"trials": 3, "pruner": "none", "loader_workers": 0, "params": {"epochs": 10**4}} | keys
    return project.start("run", project.study(task="task.py:Mine", **keys), *options)


def verdict(run):
    return next(line for line in run.stderr if " workers " in line)


@pytest.mark.slow
def test_cpu_workers_are_added_if_that_is_faster_and_each_gets_its_cores(project):
    body = """
    def loss(self, model, batch):
        time.sleep(0.1)
        (HERE / f"threads-{torch.get_num_threads()}-{os.getpid()}").touch()
        return super().loss(model, batch)
    """
    run = start(project, body)
    assert verdict(run).startswith("2 workers share cpu: ")
    assert [len(list(project.folder.glob(f"threads-{count}-*"))) for count in (1, 2)] == [2, 1]
    run.terminate()
    project.finish(run, 128 + signal.SIGTERM)
    assert [trial.user_attrs["restarts"] for trial in project.trials()] == [0, 0]
    wait_for(lambda: not project.processes())


@pytest.mark.slow
def test_a_worker_that_joins_just_after_a_stop_leaves_too(project):
    body = """
    def model(self, params):
        time.sleep(600 * any(HERE.glob("**/trials/1")))  # so the newcomer has yet to prove itself
        return super().model(params)

    def loss(self, model, batch):
        time.sleep(0.1)
        return super().loss(model, batch)
    """
    run = start(project, body)
    wait_for(lambda: project.log() and len(hpsearch.load(workdir=project.work).stored.workers) == 2)
    workers = hpsearch.load(workdir=project.work).stored.workers
    invoke("stop", "--workdir", project.work, "--worker", next(one.id for one in workers if one.trial == 0))
    project.finish(run, 1)


@pytest.mark.slow
def test_none_is_added_if_trials_could_then_not_end_in_time(project):
    body = """
    def loss(self, model, batch):
        time.sleep(0.1)
        return super().loss(model, batch)
    """
    run = start(project, body, timeout="1h")  # a trial takes longer
    wait_for(lambda: "Report 25" in project.log())
    run.terminate()
    project.finish(run, 128 + signal.SIGTERM)
    assert len(project.trials()) == 1


@pytest.mark.slow
def test_a_worker_that_slows_the_search_leaves_and_its_trial_is_kept(project, machine):
    body = """
    def loss(self, model, batch):
        (HERE / f"pid-{os.getpid()}").touch()
        time.sleep(0.05 * sum(Path(f"/proc/{note.name[4:]}").exists() for note in HERE.glob("pid-*")) ** 3)
        return super().loss(model, batch)
    """
    run = start(project, body)
    assert verdict(run).startswith("2 workers did not prove faster on cuda:0")
    wait_for(lambda: "Paused" in project.log(1) and len(project.trial_processes()) == 1)
    assert [trial.state.name for trial in project.trials()] == ["RUNNING"] * 2
    run.terminate()
    project.finish(run, 128 + signal.SIGTERM)


@pytest.mark.slow
def test_a_trial_that_needs_the_whole_gpu_gets_it(project, machine):
    body = """
    def model(self, params):
        self.is_large = params["width"] > 16
        (HERE / f"width-{params['width']}").touch()
        return super().model(params)

    def loss(self, model, batch):
        ballast = torch.empty(len(batch[1]), 32 * self.is_large, 2**20, device="cuda")  # 2 GB for a batch
        time.sleep(0 if (HERE / "width-32").exists() else 0.5)
        return super().loss(model, batch)
    """
    starts = [{"width": 16}, {"width": 32}]
    project.finish(start(project, body, trials=2, params={"epochs": 25, "width": [16, 32]}, start=starts))
    large = project.trials()[1].user_attrs
    assert "will have it alone" in project.log(1)
    assert (large["outcome"], large["micro_batch"], large["restarts"], large["oom_recoveries"]) == (
        "complete",
        16,
        0,
        0,
    )


def test_those_that_need_it_all_take_turns_and_nobody_begins_meanwhile():
    shared = SharedDevice(GPU)
    shared.seats = small, large, larger, late = [Seat(shared) for _ in range(4)]
    assert small.take() and large.take() and larger.take()
    assert large.device().capacity < 6 * GB and large.device().threads == 4
    large.ask_for_all(), larger.ask_for_all()
    assert [seat.take() for seat in shared.seats] == [True, False, False, False]
    assert small.cores() == 16
    small.leave()
    assert [seat.take() for seat in shared.seats] == [False, True, False, False]
    assert large.device() == GPU
    large.leave()
    assert [seat.take() for seat in shared.seats] == [False, False, True, False]
    larger.leave()
    assert late.take() and small.take()


@pytest.mark.parametrize(
    ("workers", "memory", "cores", "host_room", "limit", "wanted"),
    [
        (1, GB, 1, 99, 23, 2),
        (2, GB, 1, 99, 23, 4),
        (8, MB, 1, 99, 23, 8),
        (1, 6 * GB, 1, 99, 23, 1),
        (2, 3 * GB, 1, 99, 23, 3),
        (1, 7 * GB, 1, 99, 8, 2),  # each can have all that --memory-limit allows
        (2, GB, 5, 99, 23, 3),  # with four loaders each
        (2, GB, 1, 5, 23, 3),
    ],
)
def test_memory_and_cores_bound_the_workers(workers, memory, cores, host_room, limit, wanted):
    device = GPU.model_copy(update={"capacity": limit * GB})
    assert room_for(device, workers, Needs(memory, 2 * GB, cores), host_room * GB) == wanted
    assert wanted * part_of(device, wanted).capacity < GPU.memory
