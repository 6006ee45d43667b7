"""Workers with real trials."""

import json
import subprocess
import time
from contextlib import ExitStack

import pytest

import hpsearch
from hpsearch.api import search
from hpsearch.errors import InputError
from hpsearch.memory.devices import choose_devices
from hpsearch.paths import WorkFolder
from hpsearch.storage import postgres
from hpsearch.worker.launcher import Launcher
from hpsearch.worker.listener import Listener
from hpsearch.worker.pool import run_workers
from hpsearch.worker.session import Session, Stopping
from tests.harness import STEPS, empty_database, invoke, line_study
from tests.support import wait_for


@pytest.mark.slow
def test_a_stopped_workers_trial_starts_over_on_a_host_with_the_same_data(project, server, capsys):
    url = empty_database(server)
    storage = url.set(drivername="postgres").render_as_string(hide_password=False)
    project.write("points.csv", "1,2,3")
    study, hold = line_study(project, data={"train": "points.csv"}), project.write("hold", "")
    first = project.start("run", study, "--storage", storage, "--timeout", "1h")
    wait_for(lambda: project.trial_files("0/checkpoints/*/step-*"), 300)
    assert not any(url.password in " ".join(process.cmdline()) for process in project.processes())
    assert not any(url.password in str(process.environ()) for process in project.trial_processes())
    [worker] = json.loads(invoke("status", "--json", "--storage", storage))["workers"]
    assert (worker["device"], worker["trial"], worker["pid"]) == ("cpu", 0, first.pid)
    assert "Asked 1 worker" in invoke("stop", "--worker", worker["id"], "--storage", storage)
    stopped = project.finish(first, code=1)
    assert "was asked to stop" in stopped.stderr
    hold.unlink()

    def join(content):
        copy = project.write("copy.csv", content)
        return hpsearch.work(
            storage=storage, workdir=project.folder / "other", devices="cpu", overrides={"data.train": copy}
        )

    with pytest.raises(InputError, match="the data differs"):
        join("1,2,4")
    attributes = join("1,2,3").best_trial.user_attrs
    assert (attributes["resumed_from_step"], attributes["optimizer_steps"]) == (0, STEPS)
    said = capsys.readouterr().err
    assert "Trial 0 starts over" in said

    address = ["--host=127.0.0.1", f"--port={url.port}", f"--username={url.username}", url.database]
    dump = subprocess.check_output(
        [postgres.program("pg_dump"), *address], env={"PGPASSWORD": url.password}, text=True
    )
    assert "hpsearch_studies" in dump
    assert url.password not in dump + said + stopped.stdout + stopped.stderr + project.log()


@pytest.mark.slow
def test_retried_trials_complete_and_only_the_best_keep_their_weights(project):
    study, broken = line_study(project, trials=4, keep_best=2), project.write("broken", "")
    failed = hpsearch.run(study, workdir=project.work, devices="cpu", quiet=True).stored.trials
    assert [trial.user_attrs["outcome"] for trial in failed] == ["error"] * 4
    broken.unlink()
    output = invoke("retry", "--workdir", project.work, "--devices", "cpu,cpu")
    assert "Running trials 0, 1, 2, 3 again" in output

    stored = hpsearch.load(workdir=project.work).stored
    assert [trial.params for trial in stored.trials[4:]] == [trial.params for trial in failed]
    assert len(stored.ranking()) == 4
    kept = {int(path.parent.name) for path in project.trial_files("*/model.safetensors")}
    assert kept == {trial.number for trial in stored.ranking()[:2]}
    assert project.trial_files("*/checkpoints") == []


@pytest.mark.slow
def test_a_trial_too_big_for_its_worker_finishes_on_a_bigger_one(project):
    config = search.study_config(line_study(project, trials=2, options={"width": 3000}), {})
    with ExitStack() as stack:
        devices = [choose_devices("cpu,cpu", limit, print)[0] for limit in ("20MB", "600MB")]
        launchers = [stack.enter_context(Launcher(device)) for device in devices]
        run = Session(WorkFolder(project.work), launchers, Listener(), Stopping(), time.monotonic())
        run_workers(run, *search.create(run, config, project.storage, None))
    found = [(trial.user_attrs["outcome"], trial.user_attrs["memory_limit_mb"]) for trial in project.trials()]
    assert found == [("complete", 600)] * 2
    assert "left to a worker with more memory" in project.log(0) + project.log(1)
