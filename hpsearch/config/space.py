"""In a search space, a value fixes a parameter, a list gives its choices, and a table is a range."""

import json
import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from hpsearch.errors import InputError, nearest

Value = bool | int | float | str | None
Params = dict[str, Value]
# These methods of a trial take bounds, which a study may change as it goes on.
RANGE_METHODS = tuple(
    f"suggest_{kind}" for kind in ("float", "int", "uniform", "loguniform", "discrete_uniform")
)
Decoded = dict[str, Any]  # The user's code gets these, with a list-valued choice as a list.


class Range(BaseModel):
    """A range has whole numbers if its bounds are `int`. `Parameter.check` gives them the right type."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)

    def points(self) -> list[Value] | None:
        """Return every value, or None for a continuous range."""
        step = self.step or (1 if self.whole else None)
        if step is None:
            return None
        steps = math.floor((self.high - self.low) / step + 1e-9)
        return [round(self.low + index * step, 12) for index in range(steps + 1)]


Setting = Value | list[Value] | Range
Space = dict[str, Setting]


class Parameter(BaseModel):
    """This gives a parameter's default setting, and says what a study file may set it to."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    default: Any
    # Optuna stores only plain values, so a choice of the kind "list" is held as its JSON.
    kind: Literal["int", "float", "bool", "word", "list", "any"]
    first: Value | list[Any] = None  # The first trial takes this value, which is known to work well.
    words: tuple[str, ...] = ()  # These are allowed beside, or instead of, numbers.
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None

    @classmethod
    def of(cls, default: Any) -> Self:
        """Make a parameter whose kind follows from its default setting."""
        if isinstance(default, cls):
            return default
        if isinstance(default, Mapping):
            values = [default.get("low"), default.get("high")]
        else:
            values = list(default) if isinstance(default, list | tuple) else [default]
        types = {type(value) for value in values}
        if types & {list, tuple, dict}:
            return cls(default=default, kind="list")
        if types == {bool}:
            return cls(default=default, kind="bool")
        if types == {int}:
            return cls(default=default, kind="int")
        return cls(default=default, kind="float" if types <= {int, float} else "any")

    @property
    def guess(self) -> Value:
        """Return `first` in the form in which the space holds it."""
        return _as_json(self.first) if isinstance(self.first, list) else self.first

    def check(self, setting: Any) -> Setting:
        """Return `setting` in this parameter's type. Raise ValueError if it makes no sense."""
        if isinstance(setting, Mapping):
            return self._check_range(setting)
        if not isinstance(setting, list | tuple) or (self.kind == "list" and self.of(setting).kind != "list"):
            return self.check_value(setting)
        choices = list(dict.fromkeys(self.check_value(value) for value in setting))
        if not choices:
            raise ValueError("the list is empty")
        return choices if len(choices) > 1 else choices[0]

    def check_value(self, value: Any) -> Value:
        if self.kind == "list":
            return _as_json(value)
        if not isinstance(value, Value):
            raise ValueError(f"{value!r} is not a number, a word, true or false")
        if self.kind == "any" or value in self.words:
            return value
        if self.kind == "word":
            raise ValueError(f"unknown value {value!r}; {nearest(str(value), self.words)}")
        if self.kind == "bool":
            if not isinstance(value, bool):
                raise ValueError(f"{value!r} is not true or false")
            return value
        return self._check_number(value)

    def _check_number(self, value: Any) -> int | float:
        number = self._typed(value)
        for bound, words, broken in [
            (self.at_least, "at least", float.__lt__),
            (self.above, "above", float.__le__),
            (self.at_most, "at most", float.__gt__),
            (self.below, "below", float.__ge__),
        ]:
            if bound is not None and broken(float(number), bound):
                raise ValueError(f"must be {words} {bound:g}, not {value!r}")
        return number

    def _typed(self, value: Any) -> int | float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            raise ValueError(f"{value!r} is not a number" + "".join(f" or {word!r}" for word in self.words))
        if self.kind == "int" and value != int(value):
            raise ValueError(f"{value!r} is not a whole number")
        return int(value) if self.kind == "int" else float(value)

    def _check_range(self, table: Mapping[str, Any]) -> Setting:
        if self.kind in ("bool", "word", "list"):
            raise ValueError("takes a value or a list, not a range")
        for key in table.keys() - Range.model_fields:
            raise ValueError(f"unknown key {key!r} in the range; {nearest(key, Range.model_fields)}")
        if not {"low", "high"} <= table.keys():
            raise ValueError("a range needs both low and high")
        low, high = self._check_number(table["low"]), self._check_number(table["high"])
        log = table.get("log", False)
        step = None if table.get("step") is None else self._typed(table["step"])
        if low > high:
            raise ValueError(f"low ({low:g}) is above high ({high:g})")
        if not isinstance(log, bool):
            raise ValueError(f"log must be true or false, not {log!r}")
        if log and (low <= 0 or low < (step or 0)):
            raise ValueError("a range with log = true needs low above 0, and no step that is larger than low")
        if step is not None:
            if step <= 0:
                raise ValueError("step must be above 0")
            high = round(low + math.floor((high - low) / step + 1e-9) * step, 12)
        return low if low == high else Range(low=low, high=high, log=log, step=step)


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError(f"{value!r} holds something other than numbers, words and lists") from None


def decoded(params: Params, parameters: Mapping[str, Parameter]) -> Decoded:
    lists = [name for name in params if name in parameters and parameters[name].kind == "list"]
    return params | {name: json.loads(str(params[name])) for name in lists}


def resolve(parameters: Mapping[str, Parameter], overrides: Mapping[str, Any]) -> Space:
    """Return the default space with the study file's [params] laid over it, key by key."""
    for name in overrides:
        if name not in parameters:
            raise InputError(f"params.{name}: unknown parameter; {nearest(name, parameters)}")
    space = {}
    for name, parameter in parameters.items():
        try:
            space[name] = parameter.check(overrides.get(name, parameter.default))
        except ValueError as error:
            raise InputError(f"params.{name}: {error}") from None
    return space


def searched(space: Space) -> dict[str, list[Value] | Range]:
    return {name: setting for name, setting in space.items() if isinstance(setting, list | Range)}


def fixed(space: Space) -> Params:
    return {name: setting for name, setting in space.items() if not isinstance(setting, list | Range)}


def contains(setting: Setting, value: Value) -> bool:
    return closest(setting, value) == value


def closest(setting: Setting, wish: Value) -> Value:
    """Return the value in `setting` that is nearest to `wish`, or the middle one if none is."""
    is_number = isinstance(wish, int | float) and not isinstance(wish, bool)
    target = wish if is_number and isinstance(wish, int | float) else None
    if isinstance(setting, Range):
        low, high = setting.low, setting.high
        middle = math.sqrt(low * high) if setting.log else (low + high) / 2
        value = min(max(middle if target is None else target, low), high)
        step = setting.step or (1 if setting.whole else None)
        return float(value) if step is None else round(low + round((value - low) / step) * step, 12)
    if not isinstance(setting, list):
        return setting
    if wish in setting:
        return setting[setting.index(wish)]
    numbers = [value for value in setting if isinstance(value, int | float)]
    if target is not None and numbers:
        return min(numbers, key=lambda value: abs(value - target))
    return setting[(len(setting) - 1) // 2]


def show(setting: Setting) -> str:
    """Format a setting as it is written in a study file."""
    if isinstance(setting, Range):
        fields = setting.model_dump(exclude_defaults=True)
        return "{ " + ", ".join(f"{key} = {show(value)}" for key, value in fields.items()) + " }"
    return json.dumps(setting, ensure_ascii=False)


def show_params(params: Mapping[str, Value]) -> str:
    return ", ".join(f"{name}={show_value(value)}" for name, value in params.items())


def show_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.3g}" if isinstance(value, float) else str(value)


TRAINING = {
    "batch_size": Parameter(kind="int", default=[16, 32, 64], first=32, at_least=1, words=("full",)),
    "epochs": Parameter(kind="int", default=10, first=10, at_least=1),
    "optimizer": Parameter(
        kind="word", default="adamw", first="adamw", words=("adamw", "adam", "sgd", "muon")
    ),
    "learning_rate": Parameter(
        kind="float", default={"low": 1e-4, "high": 1e-2, "log": True}, first=1e-3, at_least=0
    ),
    "weight_decay": Parameter(
        kind="float", default={"low": 1e-4, "high": 0.3, "log": True}, first=0.01, at_least=0
    ),
    "max_grad_norm": Parameter(kind="float", default=1.0, first=1.0, at_least=0),  # 0 means no clipping.
    "warmup_fraction": Parameter(kind="float", default=0.1, first=0.1, at_least=0, at_most=1),
    "schedule": Parameter(
        kind="word", default="cosine", first="cosine", words=("cosine", "linear", "exponential", "constant")
    ),
    "decay_rate": Parameter(kind="float", default=0.9, first=0.9, above=0, at_most=1),
}

# A study has these only if its task or its [params] name them.
OPTIONAL_TRAINING = {"weight_average": Parameter(kind="float", default=0.0, at_least=0, below=1)}
STEPS = Parameter(kind="int", default=1, at_least=1)  # It takes the place of `epochs`.
