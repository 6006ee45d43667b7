"""This module turns a W&B sweep file into a study's table. What it cannot honour, it refuses by name."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, StrictBool

from hpsearch.config.sweep import ARGUMENT_MACROS, MACRO, Prior, Sweep
from hpsearch.errors import InputError, nearest

SUFFIXES = (".yaml", ".yml")
_USUAL_COMMAND: list[str | int | float] = ["${env}", "${interpreter}", "${program}", "${args}"]
_DEVIATIONS = 4  # A normal law is cut off this far from its mean.
_MOST_NODES, _MOST_BANDS = 100_000, 40
_NEEDS = {
    "constant": {"value"},
    "categorical": {"values"},
    "categorical_w_probabilities": {"values", "probabilities"},
}
_NEEDS |= {name: {"min", "max"} for name in ("int_uniform", "uniform", "q_uniform")}
_NEEDS |= {f"{a}log_uniform{b}": {"min", "max"} for a in ("", "q_", "inv_") for b in ("", "_values")}
_NEEDS |= {f"{a}{b}normal": set() for a in ("", "q_") for b in ("", "log_")}


def _number(value: Any) -> int | float:
    if isinstance(value, bool) or not (isinstance(value, int | float) and abs(value) < 1e300):
        raise ValueError(f"must be a number without quotes, not {value!r:.40}")
    return value


Number = Annotated[int | float, PlainValidator(_number)]
Count = Annotated[int, Field(strict=True, ge=1, le=10**9)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Metric(_Part):
    name: str = Field(min_length=1)
    goal: Literal["minimize", "maximize"] = "minimize"
    target: Number | None = None


class _Stopping(_Part):
    type: Literal["hyperband"]
    min_iter: Count | None = None
    max_iter: Count | None = None
    s: Count | None = None
    eta: float = Field(3, gt=1, le=1000)
    strict: StrictBool = False

    def bands(self) -> list[int]:
        if self.max_iter and self.s:
            found = [self.max_iter / self.eta**count for count in range(1, min(self.s, _MOST_BANDS) + 1)]
        elif self.min_iter and not self.max_iter:
            found = [self.min_iter * self.eta**count for count in range(_MOST_BANDS)]
        else:
            raise InputError("early_terminate: give min_iter, or max_iter with s")
        return sorted({int(band) for band in found if 1 <= band < 2**31})


class _Parameter(_Part):
    distribution: str | None = None
    value: Any = None
    values: list[Any] = Field([], min_length=1)
    probabilities: list[Annotated[float, Field(ge=0, le=1)]] = []
    min: Number = 0
    max: Number = 0
    mu: Number = 0
    sigma: float = Field(1, gt=0, allow_inf_nan=False)
    q: Number = 1
    parameters: dict[str, "_Parameter"] = {}

    def setting(self) -> tuple[Any, Prior | None]:
        """Return the parameter as `[params]` has it. Raise ValueError if it makes no sense."""
        given, kind = self.model_fields_set - {"distribution"}, self.distribution or self._usual_kind()
        if kind not in _NEEDS:
            raise ValueError(f"the distribution {kind!r} is not supported; {nearest(kind, _NEEDS)}")
        optional = {"q"} if kind.startswith("q_") else {"probabilities"} if kind == "categorical" else set()
        optional |= {"mu", "sigma"} if kind.endswith("normal") else set()
        for key in sorted(_NEEDS[kind] - given):
            raise ValueError(f"{key} is missing, which {kind} needs")
        for key in sorted(given - _NEEDS[kind] - optional):
            raise ValueError(f"{key} means nothing for {kind}")
        if kind == "constant":
            return [self.value], None
        if "values" in given:
            is_one_each = len(self.probabilities) == len(set(map(repr, self.values))) == len(self.values)
            if self.probabilities and not (
                is_one_each and math.isclose(sum(self.probabilities), 1, abs_tol=1e-3)
            ):
                raise ValueError("probabilities must add up to 1, with one for each of its different values")
            return self.values, Prior(weights=self.probabilities) if self.probabilities else None
        prior = Prior(mean=self.mu, deviation=self.sigma) if kind.endswith("normal") else None
        return self._range(kind), prior

    def _usual_kind(self) -> str:
        if "value" in self.model_fields_set:
            return "constant"
        if self.values:
            return "categorical"
        return "int_uniform" if isinstance(self.min, int) and isinstance(self.max, int) else "uniform"

    def _range(self, kind: str) -> dict[str, Any]:
        is_log, spread = "log" in kind, _DEVIATIONS * self.sigma
        low, high = (self.mu - spread, self.mu + spread) if kind.endswith("normal") else (self.min, self.max)
        if low > high or self.q <= 0 or (kind.endswith("_values") and low <= 0):
            raise ValueError("min must be at most max, and q above 0, as must the min of log_uniform_values")
        if kind == "inv_log_uniform":
            low, high = -high, -low
        if is_log and not kind.endswith("_values"):
            if max(high, -low) > 700:
                raise ValueError(f"{kind} takes natural logarithms, and these are too large")
            low, high = math.exp(low), math.exp(high)
        if kind == "int_uniform":
            return {"low": math.ceil(low), "high": math.floor(high)}
        if not kind.startswith("q_"):
            return {"low": float(low), "high": float(high), "log": is_log}
        low, high = (
            round(max(round(end / self.q), 1 if is_log else -math.inf) * self.q, 12) for end in (low, high)
        )
        return {"low": low, "high": high, "log": is_log, "step": self.q}


class SweepFile(_Part):
    program: str | None = None
    command: list[str | int | float] = Field(_USUAL_COMMAND, min_length=1)
    method: Literal["grid", "random", "bayes"]
    metric: _Metric
    parameters: dict[str, _Parameter] = Field(min_length=1)
    run_cap: Count | None = None
    early_terminate: _Stopping | None = None
    name: str | int | None = None
    # These only label a sweep in W&B.
    description: Any = None
    entity: Any = None
    project: Any = None

    def as_study(self, usual_name: str) -> dict[str, Any]:
        params, priors, paths = dict[str, Any](), dict[str, Prior](), dict[str, list[str]]()
        for path, parameter in _leaves(self.parameters, []):
            if (name := ".".join(path)) in params:
                raise InputError(f"parameters.{name}: two parameters have this name")
            try:
                params[name], prior = parameter.setting()
            except ValueError as error:
                raise InputError(f"parameters.{name}: {error}") from None
            priors |= {name: prior} if prior else {}
            paths |= {name: path} if path[1:] else {}
        rules: dict[str, Any] = {}
        if stopping := self.early_terminate:
            rules = {"bands": stopping.bands(), "kept": 1 / stopping.eta, "is_strict": stopping.strict}
        return {
            "name": str(self.name or usual_name),
            "command": list(self._words()),
            "metric": self.metric.name,
            "direction": self.metric.goal,
            "sampler": "auto" if self.method == "bayes" else self.method,
            "pruner": "hyperband" if stopping else "none",
            "trials": self.run_cap,
            "params": params,
            "sweep": Sweep(paths=paths, priors=priors, target=self.metric.target, **rules).model_dump(),
        }

    def _words(self) -> Iterator[str]:
        """Expand the macros that are the same for all trials. `env` is needed only to set variables."""
        words, known = list(map(str, self.command)), {"interpreter": "python", "program": self.program}
        for word, following in zip(words, [*words[1:], ""], strict=True):
            macro = whole[1] if (whole := MACRO.fullmatch(word)) else None
            if macro == "env":
                yield from ["env"] if re.match(r"\w+=|-", following) else []
            elif macro in known:
                if not (text := known[macro]):
                    raise InputError("program is missing")
                yield text
            elif macro is None or macro in ARGUMENT_MACROS or macro.startswith("envvar:"):
                yield word
            else:
                raise InputError(
                    f"command: unknown macro {word}; {nearest(macro, [*known, 'env', *ARGUMENT_MACROS])}"
                )


def _leaves(parameters: dict[str, _Parameter], path: list[str]) -> Iterator[tuple[list[str], _Parameter]]:
    for name, one in parameters.items():
        if one.model_fields_set == {"parameters"}:
            yield from _leaves(one.parameters, [*path, name])
        else:
            yield [*path, name], one


class _Loader(yaml.SafeLoader):
    """This reads 1e-4 as a number and a date as text, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise InputError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse(text: str) -> dict[str, Any]:
    try:
        _require_small(yaml.compose(text, _Loader))
        table = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(table, dict) or "parameters" not in table:
        raise InputError("a YAML file is read as a W&B sweep, and this has no parameters")
    return table


def _require_small(root: yaml.Node | None) -> None:
    """With aliases, a few lines can stand for billions of values."""
    pending = [root]
    for _ in range(_MOST_NODES):
        if not pending:
            return
        if isinstance(node := pending.pop(), yaml.CollectionNode):
            pending += [part for item in node.value for part in (item if isinstance(item, tuple) else [item])]
    raise InputError(f"a sweep file may have at most {_MOST_NODES:,} keys and values")
