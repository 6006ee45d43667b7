"""A trial's parameters as the user's code sees them. New ones are drawn by the worker."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hpsearch.config.space import Params, Value
from hpsearch.protocol.events import Suggest
from hpsearch.trial.link import Link


class TrialParams(dict[str, Any]):
    """The drawn values by name, with Optuna's `suggest_*` methods for conditional parameters."""

    def __init__(self, params: Params, link: Link) -> None:
        super().__init__(params)
        self._link = link
        self.asked: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a model that keeps its parameters can still be copied

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        bounds = {"low": float(low), "high": float(high), "step": step, "log": log}
        return float(self._draw(Suggest(name=name, kind="float", distribution=bounds)))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> int:
        bounds = {"low": int(low), "high": int(high), "step": int(step), "log": log}
        return int(self._draw(Suggest(name=name, kind="int", distribution=bounds)))

    def suggest_categorical(self, name: str, choices: Iterable[Any]) -> Any:
        choices = list(choices)
        names = [_name(choice) for choice in choices]
        if len(set(names)) < len(names):  # such as several lambdas
            names = [own if own is choices[index] else f"{own} {index}" for index, own in enumerate(names)]
        drawn = self._draw(Suggest(name=name, kind="categorical", distribution={"choices": names}))
        return choices[names.index(drawn)] if drawn in names else drawn

    def _draw(self, request: Suggest) -> Any:
        self.asked.add(request.name)
        if request.name not in self:
            answer = self._link.ask(request)
            if isinstance(answer, dict):
                raise ValueError(f"cannot suggest {request.name}: {answer['error']}")
            self[request.name] = answer
        return self[request.name]


def _name(choice: Any) -> Value:
    """A tuple or a class cannot cross the pipe, or be stored; its name can."""
    if isinstance(choice, np.generic):
        choice = choice.item()
    return choice if isinstance(choice, Value) else getattr(choice, "__name__", str(choice))
