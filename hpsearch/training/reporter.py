"""How running code tells of itself, and asks for what only a worker can decide."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from hpsearch.config.space import Decoded, Value
from hpsearch.errors import InputError
from hpsearch.protocol.events import Note, Progress, Reading, Suggest
from hpsearch.protocol.jobs import Message

_TICK_SECONDS = 0.25


class Reporter:
    """This one tells nobody, as in a user's own process. A trial has a `Link` to its worker."""

    def __init__(self) -> None:
        self.progress = Progress()
        self.before_pausing: Callable[[], None] = lambda: None
        self.is_patient = False  # the code looks at `is_stopping` by itself
        self.is_stopping = False
        self.signal: int | None = None  # if that is why
        self.cores: int | None = None  # once the worker has changed them
        self._last_tick = 0.0

    def send(self, message: Message) -> None:
        pass

    def ask(self, question: Message) -> Any:
        raise InputError("the trained model's trial never drew the parameter that the task now asks for")

    def abort(self, error: Exception) -> None:
        """End the process with this error, from any thread."""

    def note(self, text: str, *, warning: bool = False) -> None:
        self.send(Note(text=text, warning=warning))

    def tick(self) -> None:
        """Show that the process is alive."""
        if self._due():
            self.send(self.progress)

    def reading(self, what: str, done: int, total: int) -> None:
        if self._due() or done == total:
            self.send(Reading(what=what, done=done, total=total))

    def _due(self) -> bool:
        if time.monotonic() - self._last_tick < _TICK_SECONDS:
            return False
        self._last_tick = time.monotonic()
        return True


class TrialParams(dict[str, Any]):
    """The drawn values by name, with Optuna's `suggest_*` methods for conditional parameters."""

    def __init__(self, params: Decoded, reporter: Reporter) -> None:
        super().__init__(params)
        self._reporter = reporter
        self.asked: set[str] = set()  # through `suggest_*`
        self.read: set[str] = set()  # in any way

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        self.read.add(name)
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # its being here makes `**params` and `dict(params)` use __getitem__

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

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
        names = choice_names(choices := list(choices))
        drawn = self._draw(Suggest(name=name, kind="categorical", distribution={"choices": names}))
        return choices[names.index(drawn)] if drawn in names else drawn

    def _draw(self, request: Suggest) -> Any:
        self.asked.add(request.name)
        if request.name not in self:
            answer = self._reporter.ask(request)
            if isinstance(answer, dict):
                raise ValueError(f"cannot suggest {request.name}: {answer['error']}")
            self[request.name] = answer
        return self[request.name]


def choice_names(choices: list[Any]) -> list[Value]:
    names = [_name(choice) for choice in choices]
    if len(set(names)) < len(names):  # such as several lambdas
        return [own if own is choices[index] else f"{own} {index}" for index, own in enumerate(names)]
    return names


def _name(choice: Any) -> Value:
    """A tuple or a class cannot cross the pipe, or be stored; its name can."""
    if isinstance(choice, np.generic):
        choice = choice.item()
    return choice if isinstance(choice, Value) else getattr(choice, "__name__", str(choice))
