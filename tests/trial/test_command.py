"""A program as the trial."""

import json
import signal

import pytest

from hpsearch.config.command import filled
from hpsearch.config.load import make_config
from hpsearch.errors import InputError
from hpsearch.protocol.jobs import Device
from hpsearch.trial.user_loops.objective import _gpu_limit
from tests.support import wait_for

COMMAND = {"metric_pattern": r"loss=(\S+)", "direction": "minimize"}
HOSTILE = "$(touch ran); `touch ran` {x} 'a b' \"c\""


def test_parameters_arrive_as_arguments_and_no_shell_reads_them(rig):
    rig.project.write("show.py", "import json, sys\nprint(json.dumps(sys.argv[1:]))\nprint('loss=1', end='')")
    command = [
        "python",
        "show.py",
        "{text}",
        "x={x}",
        "{sizes}",
        "sizes={sizes}",
        "{on}",
        "{{x}}",
        "${x}",
        '{"a":1}',
    ]
    params = {"text": HOSTILE, "x": -1e-5, "sizes": [[64, 32]], "on": True}
    trial = rig.train(**COMMAND, command=command, params=params)
    words = [HOSTILE, "x=-0.00001", "64", "32", "sizes=[64,32]", "true", "{x}", "${x}", '{"a":1}']
    assert json.dumps(words) in trial.folder.log.read_text() and trial.ending.value == 1
    assert not (rig.project.folder / "ran").exists()


def test_a_float_keeps_every_digit():
    assert float(*filled(["{x}"], {"x": 1 / 3e7}, {})) == 1 / 3e7


def test_a_hydra_program(rig):
    rig.project.write("config.yaml", "optim:\n  lr: 1\nlayers: [1]\n")
    rig.project.write(
        "train.py",
        """
        import hydra, logging

        @hydra.main(".", "config", None)
        def main(config):
            logging.info("loss=%s", config.optim.lr * sum(config.layers))

        main()
        """,
    )
    command = ["python", "train.py", "optim.lr={optim.lr}", "layers={layers}", "hydra.run.dir={folder}"]
    trial = rig.train(**COMMAND, command=command, params={"optim.lr": 1e-5, "layers": [[2, 3]]})
    assert trial.ending.value == pytest.approx(5e-5) and (trial.folder.user_files / "train.log").exists()


def test_a_program_in_another_language_is_rerun_smaller_after_an_oom(rig):
    rig.project.write(
        "train.pl", 'my $held = "x" x ($ARGV[0] * 2**25); print "loss=", $ARGV[0] * $ARGV[1], "\\n";'
    )
    command = ["perl", "train.pl", "{micro_batch}", "{accumulation_steps}"]
    trial = rig.train(**COMMAND, command=command, params={"batch_size": 64}, limit_mb=100)
    assert trial.ending.value == 64 and trial["micro_batch"] <= 8 and trial["oom_recoveries"] >= 3


def test_without_a_micro_batch_it_is_told_how_to_recover(rig):
    command = ["python", "-c", "bytearray({batch_size} * 2**25)"]
    trial = rig.train(**COMMAND, command=command, params={"batch_size": 64}, limit_mb=100)
    assert trial.ending.outcome == "does_not_fit" and "pass {micro_batch}" in trial.ending.reason


@pytest.mark.parametrize(
    ("script", "outcome", "told"),
    [
        (r"printf 'loss=3\rloss=\033[32m2\033[0m loss=1 \377'", "complete", 1),
        ("sleep 600 & echo loss=1", "complete", 1),  # which keeps the pipe open
        ("echo loss=nan", "diverged", "the command printed nan"),
        ("echo loss=1; echo no such flag; exit 2", "error", "exited with code 2: no such flag"),
        ("echo accuracy=1", "error", "nothing that it printed matches"),
        ("echo loss=0.5,", "error", "finds '0.5,', which is no number"),
    ],
)
def test_outcomes(rig, script, outcome, told):
    ending = rig.train(**COMMAND, command=["sh", "-c", script]).ending
    assert ending.outcome == outcome and (ending.value == told or told in ending.reason)


def test_several_values_are_the_groups_of_the_pattern(rig):
    keys = {"metric_pattern": r"(\d+) in (\d+) s", "direction": ["maximize", "minimize"]}
    assert rig.train(**keys, command=["printf", r"1 in 2 s\n3 in 4 s"]).ending.value == [3, 4]


def test_a_missing_program_ends_the_run(rig):
    with pytest.raises(InputError, match="cannot run absent-program: No such file"):
        rig.train(**COMMAND, command=["absent-program"])


@pytest.mark.slow
def test_it_is_pruned_but_never_for_its_result_and_an_edit_is_noticed(project):
    (project.folder / "code").mkdir()
    script = project.write(
        "code/train.sh", "echo loss=$1; if [ $1 = 9 ]; then sleep 600; fi; echo loss=$(($1 > 0 ? $1 : 8))"
    )
    starts = [{"x": x} for x in (1, 2, 3, 4, 9, 0)]
    keys = {"command": ["sh", "train.sh", "{x}"], "params": {"x": {"low": 0, "high": 9}}, "start": starts}
    study = project.study("code/study.toml", **COMMAND, **keys, trials=6, pruner="median")
    project.run("run", study)
    *_, pruned, last = project.trials()
    assert (pruned.state.name, pruned.intermediate_values) == ("PRUNED", {0: 9})
    assert (last.state.name, last.value) == ("COMPLETE", 8) and project.processes() == []
    script.write_text("echo loss=0")
    assert "the code in train.sh has changed" in project.run("run", study, "--trials", 7, code=2).stderr


def test_on_a_stop_it_gets_sigterm_and_time_to_save(project):
    script = "trap 'sleep 0.5; touch saved; echo loss=1; exit' TERM; touch waiting; sleep 600 & wait"
    run = project.start("run", project.study(**COMMAND, command=["sh", "-c", script]))
    wait_for((project.folder / "waiting").exists)
    run.send_signal(signal.SIGINT)
    project.finish(run, 130)
    assert (project.folder / "saved").exists() and project.trials()[0].state.name == "RUNNING"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "python train.py"}, "no shell reads it"),
        ({"command": ["a", "{rat}"], "params": {"rate": 1}}, "{rat} is not in .params.; did you mean 'rate'"),
        ({"command": ["a"], "params": {"rate": [1, 2]}}, "searched, but the command has no {rate}"),
        ({"command": ["a"], "params": {"a": {"b": 1}, "a.b": 2}}, "a.b is given twice"),
        ({"command": ["a", "{micro_batch}"]}, "need batch_size"),
        ({"command": ["a"], "metric_pattern": None}, "needs a metric_pattern"),
        ({"command": ["a"], "metric_pattern": "("}, "metric_pattern: missing"),
        ({"command": ["a"], "metric_pattern": "(a|b)=(.*)"}, "one group for each direction"),
        ({"command": ["a"], "direction": None}, "a command needs direction"),
        ({"command": ["a"], "objective": "a:b"}, "objective or command, not both"),
    ],
)
def test_mistakes_in_the_study_file(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        make_config({"name": "a"} | COMMAND | keys, tmp_path)


def test_a_share_of_a_gpu_is_passed_to_pytorch(monkeypatch):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    card = {"kind": "cuda", "label": "cuda:0", "name": "card", "memory": 1000}
    assert _gpu_limit(Device(**card, capacity=950)) == {}
    assert _gpu_limit(Device(**card, capacity=250)) == {
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True,per_process_memory_fraction:0.2500"
    }


BAR = """
from tqdm import tqdm
for epoch in (bar := tqdm(range(3), mininterval=0)):
    if epoch:
        bar.set_postfix(loss=round(loss, 2))
    print("\\rworking, loss=9", end="\\r", flush=True)
    loss = 1 / (epoch + 1)
    {say}
"""


@pytest.mark.parametrize("say", ["print(f' loss={loss}')", "tqdm.write(f' loss={loss}')", "pass"])
def test_a_progress_bar_is_no_result(rig, say):
    rig.project.write("train.py", BAR.format(say=say))
    trial = rig.train(**COMMAND, command=["python", "train.py"])
    if say == "pass":
        assert "matches only in a progress bar" in trial.ending.reason
    else:
        assert trial.ending.value == 1 / 3 and trial.folder.log.read_text().count("Report ") == 3


@pytest.mark.parametrize("again_from", [*(pytest.param(step, marks=pytest.mark.slow) for step in (0, 2)), 3])
def test_a_restarted_commands_steps_go_on_from_where_it_is(project, again_from):
    project.write(
        "train.py",
        f"""
        import os, pathlib, sys
        is_again = (mark := pathlib.Path(sys.argv[1], "mark")).exists()
        for epoch in range({again_from} if is_again else 0, 5):
            print(f"loss={{10 - epoch}}")
            if epoch == 2 and not is_again:
                mark.touch()
                os.kill(os.getpid(), 9)
        """,
    )
    project.run("run", project.study(**COMMAND, command=["python", "train.py", "{folder}"]))
    assert project.trials()[0].intermediate_values == {epoch: 10 - epoch for epoch in range(5)}
