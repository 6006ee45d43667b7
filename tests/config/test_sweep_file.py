"""W&B's sweep files."""

import json
import math
import re

import numpy as np
import pytest
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from hpsearch.config.command import filled, pattern_of
from hpsearch.config.load import read_study
from hpsearch.config.space import Parameter, resolve
from hpsearch.errors import InputError
from hpsearch.search.sampling.cube import Cube

HEAD = "program: train.py\nmethod: random\nmetric: {name: loss}\n"


@pytest.fixture
def sweep(project):
    return lambda text: read_study(project.write("sweep.yaml", text))


@pytest.mark.parametrize(
    ("parameter", "quartiles"),
    [
        ("min: 1, max: 101", [26, 51, 76]),
        ("min: 0, max: 1e0", [0.25, 0.5, 0.75]),
        ("distribution: uniform, min: 0, max: 2", [0.5, 1.0, 1.5]),
        ("distribution: q_uniform, min: 0, max: 100, q: 25", [25, 50, 75]),
        ("distribution: log_uniform, min: 0, max: 4", np.exp([1, 2, 3])),
        ("distribution: log_uniform_values, min: 1e-4, max: 1", [1e-3, 1e-2, 1e-1]),
        ("distribution: inv_log_uniform, min: 0, max: 4", np.exp([-3, -2, -1])),
        ("distribution: inv_log_uniform_values, min: 1, max: 16", [2.0, 4.0, 8.0]),
        ("distribution: q_log_uniform_values, min: 32, max: 512, q: 8", [64, 128, 256]),
        ("distribution: normal, mu: 5, sigma: 2", [3.65, 5.0, 6.35]),
        ("distribution: q_normal, mu: 50, sigma: 15, q: 10", [40, 50, 60]),
        ("distribution: log_normal", np.exp([-0.674, 0, 0.674])),
        ("values: [1, 2, 3], probabilities: [0.6, 0.1, 0.3]", [1, 1, 3]),
    ],
)
def test_each_distribution_is_drawn_as_documented(sweep, parameter, quartiles):
    config, rng = sweep(f"{HEAD}parameters: {{x: {{{parameter}}}}}"), np.random.default_rng(0)
    space = resolve({"x": Parameter.of(config.params["x"])}, config.params)
    cube = Cube(space)
    drawn = [(cube.params(point) | config.sweep.draw(space, rng))["x"] for point in cube.random(8000, rng)]
    assert np.percentile(drawn, [25, 50, 75]) == pytest.approx(quartiles, rel=0.13)
    assert {type(one) for one in drawn} == {type(quartiles[1]) if isinstance(quartiles, list) else float}


def test_each_macro_gives_the_words_that_wandb_gives(sweep, tmp_path):
    config = sweep(
        HEAD + "parameters: {a.b: {value: 1e-5}, c: {parameters: {d: {value: [1]}}}, e: {value: true}}"
    )
    params, nested = {"a.b": 1e-5, "c.d": [1], "e": False}, {"a.b": 1e-5, "c": {"d": [1]}, "e": False}
    theirs = create_sweep_command_args({"args": {name: {"value": value} for name, value in nested.items()}})
    assert config.params.keys() == params.keys() and config.command == ["python", "train.py", "${args}"]
    for macro in theirs.keys() - {"args_dict"}:
        assert config.sweep.words([f"${{{macro}}}"], params, tmp_path) == theirs[macro]
    words = config.sweep.words(["${args_json_file}", "{a}/${envvar:PATH}"], params, tmp_path / "p.json")
    assert json.loads((tmp_path / "p.json").read_text()) == nested and words[1].startswith("{a}//")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parameters: {x: {value: 1}}\ncontroller: {type: local}", "controller: this key is not supported"),
        ("parameters: {x: {distribution: beta}}", "parameters.x: the distribution 'beta' is not supported"),
        ("parameters: {x: {min: 0, max: 9, q: 2}}", "parameters.x: q means nothing for int_uniform"),
        ("parameters: {x: {min: 0}}", "max is missing"),
        ("parameters: {x: {min: '0', max: 1}}", "parameters.x.min: must be a number without quotes"),
        ("parameters: {x: 3}", "parameters.x: must be a table"),
        ("parameters: {x: {value: 1}}\nearly_terminate: {type: hyperband}", "give min_iter"),
        ("parameters: {x: {value: 1}}\ncommand: ['${arg}']", r"unknown macro \${arg}; did you mean 'args'"),
        ("parameters: {x: {value: 1}, x: {value: 2}}", "line 4: x is given twice"),
        ("parameters: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("parameters: &a {x: *a}", "at most 100,000"),
        ("parameters: " + "[" * 5000, "nested at most"),
        ("seed: 0", "has no parameters"),
    ],
    ids=lambda text: text[:40],
)
def test_what_cannot_be_honoured_is_refused_by_name(sweep, text, message):
    with pytest.raises(InputError, match=message):
        sweep(HEAD + text)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("epoch 3 val_loss=0.5, val_acc=1", 0.5),
        ("{'val_loss': '1e-3', 'epoch': 1}", 1e-3),
        ("val_loss: tensor(-2.5, device='cuda:0')", -2.5),
        ("val_loss inf.", math.inf),
        ("best_val_loss=1 --val_loss=2 val_loss_2=3 train/val_loss=4 val_loss: 1,5 val_loss 3/10", None),
    ],
)
def test_a_metric_is_found_by_its_name(line, value):
    assert list(map(float, re.findall(pattern_of("val_loss"), line))) == ([] if value is None else [value])


def test_a_study_file_has_args_and_dotted_names_without_quotes(project):
    head = 'name = "a"\ncommand = ["x", "{args}", "{optim.lr}"]\nmetric = "loss"\ndirection = "minimize"\n'
    file = project.write(
        "a.toml", head + "[params]\noptim.lr = {low = 1, high = 3}\nb = true\n[[start]]\noptim.lr = 2"
    )
    config = read_study(file, {"params.optim.lr.high": 4, "params.optim.step": 5})
    assert config.params == {"optim.lr": {"low": 1, "high": 4}, "b": True, "optim.step": 5}
    assert config.start == [{"optim.lr": 2}]
    assert filled(config.command, {"optim.lr": 2, "b": True}, {}) == ["x", "--optim.lr=2", "--b=true", "2"]
