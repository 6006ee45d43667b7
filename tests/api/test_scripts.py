"""A script's trials are forks of it, or else get a copy of it."""

import subprocess
import sys
import textwrap

import pytest

from tests.support import wait_for

SET_UP = """
import atexit, multiprocessing, os, pickle, sys, tempfile, threading
import optuna, torch, hpsearch
import library

torch.set_default_dtype(torch.float64)

class Squares(torch.utils.data.Dataset):
    def __len__(self): return 2
    def __getitem__(self, index): return square(index + 1)

def square(x):
    return x * x

class Locked(optuna.samplers.RandomSampler):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

def portable(trial):
    assert optuna.integration and torch.ones(1).dtype == torch.float64
    assert type(pickle.loads(pickle.dumps(Squares()))) is Squares
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(square, [3]) == [9]
    loader = torch.utils.data.DataLoader(Squares(), num_workers=1, multiprocessing_context="spawn")
    return sum(loader).item() + trial.suggest_float("x", 0, 0)
"""


@pytest.fixture
def script(project):
    project.write("library.py", "registry = {}")
    return lambda main: project.python(
        f"{SET_UP}\nif __name__ == '__main__':\n" + textwrap.indent(main, "    ")
    )


def test_a_trial_has_all_that_the_script_set_up_and_the_script_runs_once(project, script):
    project.environment["OMP_NUM_THREADS"] = "2"
    found = script("""
        print("once")
        library.registry["size"], storage = 700, optuna.storages.RDBStorage("sqlite:///own.db")
        lock, notes, kept = threading.Lock(), open("notes", "w"), tempfile.TemporaryDirectory()
        notes.write("before ")
        atexit.register(lambda: open("exits", "a").write("."))
        torch.ones(10**6).sin()  # OpenMP's threads now exist, and a fork would wait for them.

        def objective(trial):
            with lock:
                notes.write("trial ")
            assert torch.ones(1).dtype == torch.float64
            assert type(pickle.loads(pickle.dumps(Squares()))) is Squares
            return torch.ones(10**6).abs().mean().item() * library.registry["size"]

        result = hpsearch.run(objective, trials=2, sampler=Locked(), storage=storage)
        print(result.best_value, os.path.isdir(kept.name))
    """)
    assert found == "once\n700.0 True\n" and project.processes() == []
    assert [(project.folder / name).read_text() for name in ("notes", "exits")] == [
        "before trial trial ",
        ".",
    ]
    assert (
        "since lock, which it uses, cannot be"
        in project.run("worker", "--storage=sqlite:///own.db", code=2).stderr
    )


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_the_scripts_functions_go_to_pools_and_spawned_loaders(script, start_method):
    assert (
        script(f"print(hpsearch.run(portable, trials=1, start_method={start_method!r}).best_value)")
        == "5.0\n"
    )


def test_beside_a_runtime_that_no_fork_survives_a_trial_gets_a_copy(script):
    found = script("""
        import contextlib, ctypes, io
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        libc.pthread_create(ctypes.byref(thread), None, libc.pause, None)
        libc.pthread_setname_np(thread, b"tf_Compute")
        torch.backends.cudnn.benchmark, library.registry["lost"], lock = True, 1, threading.Lock()

        def objective(trial):
            assert pickle.loads(pickle.dumps(square)) is square and not library.registry
            return torch.backends.cudnn.benchmark + torch.ones(1).itemsize

        with contextlib.redirect_stderr(io.StringIO()) as said:
            print(hpsearch.run(objective, trials=1).best_value, "the thread tf_Compute" in said.getvalue())
        try:
            hpsearch.run(lambda trial: lock.locked(), name="other")
        except hpsearch.InputError as error:
            print("tf_Compute" in str(error), "since lock, which it uses, cannot be pickled" in str(error))
    """)
    assert found == "9.0 True\nTrue True\n"


def test_no_fork_is_left_to_wait_for_a_pool_of_the_scripts(script):
    found = script("""
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        try:
            hpsearch.run(lambda trial: pool.submit(int).result(), timeout=60)
        except hpsearch.InputError as error:
            print(error)
    """)
    assert "it has a pool of workers" in found and "since pool, which it uses" in found


@pytest.mark.slow
def test_killed_fork_servers_are_replaced_and_a_killed_script_leaves_no_process(project):
    project.write(
        "script.py",
        """
        import os, pathlib, time, hpsearch

        def objective(trial):
            if not (mark := pathlib.Path("killed")).exists():
                mark.touch()
                os.kill(os.getppid(), 9)
            else:
                pathlib.Path("again").touch()
            time.sleep(600)

        hpsearch.run(objective)
        """,
    )
    with subprocess.Popen(
        [sys.executable, "script.py"], cwd=project.folder, env=project.environment
    ) as script:
        try:
            wait_for((project.folder / "again").exists)
        finally:
            script.kill()
    wait_for(lambda: not project.processes())


CHOICES = """
import copy, pickle, optuna, torch, hpsearch
from torch import nn

def objective(trial):
    micro_batch, steps = trial.split_batch(16)
    layers = trial.suggest_categorical("layers", [(32,), (64, 32), "(8,)"])
    kind = trial.suggest_categorical("kind", [nn.ReLU, nn.Tanh])
    scale = trial.suggest_categorical("scale", [lambda x: x, lambda x: 2 * x])
    (trial.folder / "model").write_text(f"{trial.number} {micro_batch}")
    (trial.resume_folder).mkdir(exist_ok=True)
    if not trial.number and isinstance(trial, optuna.Trial):
        trial.study.enqueue_trial({"layers": (32,), "kind": nn.ReLU})
    return -scale(sum(layers)) - (kind is nn.Tanh) * 1000 + trial.suggest_int("fixed", 0, 9)

overrides = {"start": [{"layers": (64, 32), "kind": nn.Tanh}], "params.fixed": 20}
result = hpsearch.run(objective, trials=2, overrides=overrides)
best = result.best_trial
assert result.best_params["layers"] == best.params["layers"] == (64, 32) and best.params["kind"] is nn.Tanh
assert result.study.trials[1].params["layers"] == "(32,)" and result.study.trials[1].params["kind"] == "ReLU"
(result.best_folder / "model").write_text("kept")
assert objective(best) == result.best_value and (result.best_folder / "model").read_text() == "kept"
assert hpsearch.load().best_params == result.best_params
assert pickle.loads(pickle.dumps(best)) == copy.copy(best)
optuna.create_study().add_trial(best)
result.export("exported")
print(result.best_folder)
"""


def test_choices_stay_what_they_were_and_the_best_trial_trains_again(project):
    folder = project.python(CHOICES).strip()
    assert f"Its files are in {folder}\n" in project.run("status").stdout
    project.run("export", "again")
    for name in ("exported", "again"):
        assert [(path.name, path.read_text()) for path in (project.folder / name).iterdir()] == [
            ("model", "kept")
        ]


@pytest.mark.slow
def test_on_a_gpu_a_script_is_forked_until_it_has_started_cuda(machine, script):
    found = script("""
        library.registry["device"] = "cuda" if torch.cuda.is_available() else "cpu"
        objective = lambda trial: torch.ones(1, device="cuda").itemsize + len(library.registry)
        print(hpsearch.run(objective, trials=1, name="before").best_value)
        torch.cuda.init()
        print(hpsearch.run(objective, trials=1, name="after").best_value)
    """)
    assert found == "9.0\n8.0\n"
