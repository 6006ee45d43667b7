import pytest

from hpsearch.config.space import TRAINING, Parameter, Range, closest, resolve
from hpsearch.errors import InputError


def test_overrides_replace_defaults_key_by_key():
    space = resolve(TRAINING, {"batch_size": "full", "optimizer": ["sgd", "adam", "sgd"]})
    assert (space["batch_size"], space["optimizer"]) == ("full", ["sgd", "adam"])
    assert space["learning_rate"] == Range(low=1e-4, high=1e-2, log=True)


def test_a_range_takes_its_type_from_the_parameter():
    space = resolve(TRAINING, {"max_grad_norm": {"low": 1, "high": 5}, "epochs": {"low": 2.0, "high": 6.0}})
    assert not space["max_grad_norm"].whole
    assert space["epochs"].points() == [2, 3, 4, 5, 6]


def test_one_choice_or_an_empty_span_is_a_fixed_value():
    space = resolve(TRAINING, {"epochs": [3], "decay_rate": {"low": 0.5, "high": 0.5}})
    assert (space["epochs"], space["decay_rate"]) == (3, 0.5)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"learning_rte": 1}, "unknown parameter; did you mean 'learning_rate'"),
        ({"epochs": {"low": 6, "high": 2}}, r"low \(6\) is above high \(2\)"),
        ({"epochs": {"low": 1, "hihg": 2}}, "did you mean 'high'"),
        ({"epochs": {"low": 1}}, "needs both low and high"),
        ({"epochs": 2.5}, "not a whole number"),
        ({"epochs": True}, "not a number"),
        ({"epochs": 0}, "at least 1"),
        ({"epochs": []}, "the list is empty"),
        ({"epochs": [[1]]}, "not a number"),
        ({"batch_size": "all"}, "not a number or 'full'"),
        ({"optimizer": "adamm"}, "did you mean 'adam'"),
        ({"optimizer": {"low": 1, "high": 2}}, "not a range"),
        ({"learning_rate": {"low": 0, "high": 1, "log": True}}, "low above 0"),
        ({"learning_rate": float("nan")}, "not a number"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises(InputError, match=f"params.{next(iter(params))}: .*{message}"):
        resolve(TRAINING, params)


@pytest.mark.parametrize(
    ("setting", "wish", "value"),
    [
        ([16, 48, 128], 64, 48),
        (["a", "b", "c"], None, "b"),
        (Range(low=2, high=10, step=4), 7, 6),
        (Range(low=0.1, high=0.2), 5, 0.2),
        (Range(low=1.0, high=100.0, log=True), None, 10),
    ],
)
def test_closest(setting, wish, value):
    assert closest(setting, wish) == value


def test_a_tasks_plain_default_decides_the_kind():
    defaults = [3, [1, 2.5], {"low": 0, "high": 1.0}, True, ["a", None]]
    assert [Parameter.of(default).kind for default in defaults] == ["int", "float", "float", "bool", "any"]
