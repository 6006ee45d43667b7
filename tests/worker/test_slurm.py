import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import hpsearch
from hpsearch.cli.options import Place
from hpsearch.cli.run import slurm_job
from hpsearch.config.load import read_study
from hpsearch.config.slurm import SlurmOptions
from hpsearch.errors import HpsearchError, InputError
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import Report
from hpsearch.search import claims
from hpsearch.worker import slurm
from tests.harness import STEPS, Bench, empty_database, invoke, line_study, take
from tests.support import ROOT, wait_for
from tests.worker.slurm_cluster import cluster


@pytest.fixture
def real_slurm(project, monkeypatch):
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:  # short, for its sockets
        Path(folder).chmod(0o755)
        with cluster(Path(folder)) as variables:
            for name, value in (project.environment | variables).items():
                monkeypatch.setenv(name, value)
            monkeypatch.chdir(project.folder)
            yield Path(folder)


def dry_run(project, *options, **keys):
    return invoke("submit", line_study(project, **keys), "--dry-run", "--workdir", project.work, *options)


def state(job):
    return slurm.call("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}")


@pytest.mark.slow
def test_a_job_warned_of_its_time_limit_requeues_and_finishes_its_trial(
    project, server, real_slurm, monkeypatch
):
    # Variables as a user's profile may have them, and an squeue that fails once in the job.
    for name, value in {
        "PARTITION": "absent",
        "TIMELIMIT": "5",
        "NO_REQUEUE": "1",
        "COMMENT": "theirs",
    }.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    monkeypatch.setenv("SQUEUE_PARTITION", "absent")
    failing = f'mkdir {project.folder}/failed && exit 1\nexec {shutil.which("squeue")} "$@"'
    project.write("squeue", f"#!/bin/sh\n{failing}").chmod(0o755)
    setup = ["echo set up", f"PATH={project.folder}:$PATH"]
    url, name = empty_database(server), "-it's $(touch pwned) #1"
    where = {"workdir": project.folder / "a 'b' 5%j #c", "storage": url.render_as_string(hide_password=False)}
    options = [f"--{key}={value}" for key, value in where.items()]
    study = line_study(project, name=name, trials=2, slurm={"setup": setup, "memory": "3GB"})
    hold = project.write("hold", "")
    output = invoke("submit", study, "--time=1h", "--partition=main", "--sbatch=--comment=mine", *options)
    job = re.search(r"job (\d+)", output)[1] + "_0"

    def trials():
        return hpsearch.load(name, **where).stored.trials

    wait_for(lambda: any(trial.user_attrs.get("optimizer_steps") for trial in trials()), 300)
    assert {"Comment=mine", "TimeLimit=01:00:00"} < set(slurm.call("scontrol", "show", "job", job).split())
    assert not any(url.password in " ".join(process.cmdline()) for process in project.processes())
    slurm.call("scancel", "--batch", "--signal=TERM", job)  # what --signal sends
    wait_for(lambda: state(job) == "PENDING")
    assert (project.folder / "failed").exists()
    hold.unlink()
    wait_for(lambda: state(job) in ("COMPLETED", "FAILED"), 300)

    [log] = where["workdir"].glob("slurm/*/*.log")
    assert state(job) == "COMPLETED", log.read_text()
    assert log.read_text().count("set up") == 2
    first, second = (trial.user_attrs for trial in trials())
    assert (first["outcome"], first["optimizer_steps"], second["outcome"]) == ("complete", STEPS, "complete")
    assert first["resumed_from_step"] > 0
    assert first["memory_limit_mb"] < 3 * 1024
    assert not list(project.folder.rglob("pwned"))
    files = [
        path
        for folder in (project.folder, real_slurm / "state")
        for path in folder.rglob("*")
        if path.is_file()
    ]
    [secret] = [path for path in files if url.password.encode() in path.read_bytes()]
    assert (secret.name, secret.stat().st_mode & 0o777) == ("storage-url", 0o600)


@pytest.mark.slow
def test_scancel_ends_a_job_for_good_and_stop_cancels_the_waiting_ones(project, real_slurm):
    project.write("hold", "")
    study = line_study(project)
    with pytest.raises(HpsearchError, match=r"sbatch failed: .*[Ii]nvalid partition"):
        invoke("submit", study, "--partition=absent")
    output = invoke("submit", study, "--workers=3")
    assert "SQLite serves the workers of one host" in output
    job = re.search(r"job (\d+)", output)[1]
    wait_for(lambda: project.trial_files("0/checkpoints/*/step-*"), 300)
    slurm.call("scontrol", "hold", f"{job}_[1-2]")
    slurm.call("scancel", f"{job}_0")
    wait_for(lambda: state(f"{job}_0") == "CANCELLED")
    assert "Cancelled 2 waiting Slurm jobs" in invoke("stop")
    assert slurm.call("squeue", "--noheader") == ""
    assert "Paused" in project.log()


def test_a_job_that_gets_no_further_is_not_requeued_for_ever(lite, tmp_path):
    def start_job():
        slurm.count_run(lite.stored(), tmp_path / "job.json")

    lease = take(lite.create().worker())
    for step in (1, 2):
        claims.report(lease, Report(step=step, value=1))
        for _ in range(slurm.MOST_IDLE_RUNS):
            start_job()
    with pytest.raises(HpsearchError, match="3 times in a row without progress"):
        start_job()


def test_a_job_that_starts_in_an_outage_waits(server, postgresql, tmp_path, monkeypatch):
    bench = Bench(postgresql, WorkFolder(tmp_path)).create()
    storage = server.url().render_as_string(hide_password=False)
    monkeypatch.setattr("hpsearch.storage.database._CONNECT_SECONDS", 0)
    monkeypatch.setattr("hpsearch.cli.run.tell", lambda _: server.start())
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.delenv("SLURM_ARRAY_JOB_ID", raising=False)
    server.stop()
    with slurm_job(bench.name, Place(tmp_path, storage)):
        assert (bench.work.slurm(bench.name) / "7.json").exists()


def test_a_dry_run_prints_the_script_and_changes_nothing(project):
    options = [
        "--workers=4",
        "--gpus=a100:2",
        "--cpus=8",
        "--memory=1.5GB",
        "--time=1h30m",
        "--memory-limit=1GB",
    ]
    table = {"partition": "gpu", "workers": 9, "setup": ["module load cuda"], "options": ["--account=lab"]}
    storage = "--storage=postgresql://me:s3cret@127.0.0.1/studies"
    script = dry_run(project, *options, storage, slurm=table, timeout="2h")
    directives = (
        "array=0-3 partition=gpu gres=gpu:a100:2 cpus-per-task=8 mem=1536M time=1:30:00 signal=B:TERM@90"
    )
    assert {f"#SBATCH --{word}" for word in [*directives.split(), "requeue", "account=lab"]} <= set(
        script.split("\n")
    )
    assert script.index("module load cuda") < script.index("exec ")
    words = shlex.split(script.splitlines()[-1])
    assert words[1] == sys.executable
    assert words[-8:] == ["--devices", "0,1", "--memory-limit", "1GB", "--timeout", "7200s", "--", "test"]
    assert "s3cret" not in script
    assert not project.work.exists()
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)


def test_a_gpu_job_asks_for_cores_and_shares_its_gpus(project):
    script = dry_run(project, "--gpus=2")
    assert "--cpus-per-task=12\n" in script and " --share " in script
    assert "--cpus-per-task" not in dry_run(project, "--gpus=2", "--sbatch=--cpus-per-gpu=3") + dry_run(
        project
    )


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("4h", 240), ("10:30", 11), ("4:00:00", 240), ("2-12", 3600), ("1-0:30:00", 1470)],
)
def test_time_is_read_as_sbatch_reads_it(text, minutes):
    options = SlurmOptions(time=text)
    assert options.time == minutes
    assert SlurmOptions(**json.loads(options.model_dump_json())) == options


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--workers=0", "slurm.workers"),
        ("--partition=a\nrm b", "not a partition"),
        ("--gpus=many", "not a number of GPUs"),
        ("--memory=16", "not an amount of memory"),
        ("--memory-limit=lots", "not an amount of memory"),
        ("--time=soon", "not a length of time"),
        ("--sbatch=--account=a\nrm b", "not an sbatch option"),
        ("--workdir=a\nrm b", "cannot write logs"),
        ("--set=slurm.partiton=gpu", "did you mean 'partition'"),
    ],
)
def test_bad_options_are_refused(project, option, message):
    with pytest.raises(InputError, match=message):
        dry_run(project, option)


def test_a_timeout_that_no_job_would_reach_is_refused(project):
    with pytest.raises(InputError, match="might never end"):
        dry_run(project, "--time=1h", trials=None, timeout="2h")
    assert "--timeout 7200s" in dry_run(project, "--time=3h", trials=None, timeout="2h")


def test_the_example_study_is_valid(project):
    config = read_study(ROOT / "studies/slurm.toml", {"data": {"train": project.reads()}})
    assert config.slurm.gpu_count == 1


def test_a_job_asks_for_the_gpus_of_whole_trials(project):
    script = dry_run(project, devices_per_trial=2)
    assert "--gres=gpu:2\n" in script and "--devices 0,1 " in script
    assert "--devices cpu,cpu " in dry_run(project, "--gpus=0", devices_per_trial=2)
    with pytest.raises(InputError, match="a trial takes 2 GPUs"):
        dry_run(project, "--gpus=3", devices_per_trial=2)
