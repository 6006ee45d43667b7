"""A sweep has what a W&B sweep file says beyond an ordinary study: its macros, priors and stopping rules."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from hpsearch.config.space import Params, Range, Value, closest

MACRO = re.compile(r"\$\{([^{}]*)\}")
# Each of these macros gives the words for one parameter. W&B writes values as Python prints them.
_ARGUMENTS: dict[str, Callable[[str, Any], list[str]]] = {
    "args": lambda name, value: [f"--{name}={value}"],
    "args_no_hyphens": lambda name, value: [f"{name}={value}"],
    "args_no_equals": lambda name, value: [f"--{name}", str(value)],
    "args_append_hydra": lambda name, value: [f"+{name}={value}"],
    "args_override_hydra": lambda name, value: [f"++{name}={value}"],
    "args_no_boolean_flags": lambda name, value: (
        [f"--{name}"] * value if isinstance(value, bool) else [f"--{name}={value}"]
    ),
}
ARGUMENT_MACROS = (*_ARGUMENTS, "args_json", "args_json_file")


class Prior(BaseModel):
    """Random draws follow these `weights` of a list's choices, or else this normal law on a range's scale."""

    weights: list[float] = []
    mean: float = 0
    deviation: float = 1

    def draw(self, setting: list[Value] | Range, rng: np.random.Generator) -> Value:
        if isinstance(setting, list):
            return setting[rng.choice(len(setting), p=np.divide(self.weights, sum(self.weights)))]
        number = rng.normal(self.mean, self.deviation)
        return closest(setting, math.exp(number) if setting.log else number)


class Sweep(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    paths: dict[str, list[str]] = {}  # A nested parameter has the keys that lead to it here.
    priors: dict[str, Prior] = {}
    target: float | None = None  # No trial begins once one has reached this.
    bands: list[int] = []  # A trial is judged after this many values.
    kept: float = 1  # This part of the trials passes each band.
    is_strict: bool = False  # A trial is judged by its value at the band, and not by its best so far.

    def draw(self, space: Mapping[str, list[Value] | Range], rng: np.random.Generator) -> Params:
        return {name: prior.draw(space[name], rng) for name, prior in self.priors.items() if name in space}

    def nested(self, params: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in params.items():
            *outer, key = self.paths.get(name, [name])
            table = found
            for one in outer:
                table = table.setdefault(one, {})
            table[key] = value
        return found

    def words(self, command: list[str], params: Mapping[str, Any], json_file: Path) -> list[str]:
        """Expand the macros. As in W&B, a variable that is not set stands for its own name."""
        config, words = self.nested(params), list[str]()
        for word in command:
            macro = whole[1] if (whole := MACRO.fullmatch(word)) else ""
            if macro in _ARGUMENTS:
                words += [one for name, value in config.items() for one in _ARGUMENTS[macro](name, value)]
            elif macro == "args_json":
                words.append(json.dumps(config))
            elif macro == "args_json_file":
                json_file.write_text(json.dumps(config), encoding="utf-8")
                words.append(str(json_file))
            else:
                words.append(re.sub(r"\$\{envvar:(\w+)\}", lambda name: os.getenv(name[1], name[1]), word))
        return words
