"""A task gets a trial's parameters in a mapping that notes which of them it reads."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hpsearch.config.choices import meant, names_of, source_of
from hpsearch.config.space import Decoded
from hpsearch.errors import InputError
from hpsearch.protocol.events import CHOICE, Attributes, Suggest
from hpsearch.protocol.reporter import Reporter


class TrialParams(dict[str, Any]):
    """This holds the drawn values by name, with Optuna's `suggest_*` methods for conditional parameters."""

    def __init__(self, params: Decoded, reporter: Reporter, repeat: int = 0) -> None:
        super().__init__(params)
        self.repeat = repeat  # This says which run of these parameters it is, from 0.
        self._reporter = reporter
        self.asked: set[str] = set()  # These were asked for through `suggest_*`.
        self.read: set[str] = set()  # These were read in any way.

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        self.read.add(name)
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # This override makes `**params` and `dict(params)` use __getitem__.

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # A model that keeps its parameters can then still be copied.

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        bounds = {"low": float(low), "high": float(high), "step": step, "log": log}
        return float(self._draw(Suggest(name=name, kind="float", distribution=bounds)))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> int:
        bounds = {"low": int(low), "high": int(high), "step": int(step), "log": log}
        return int(self._draw(Suggest(name=name, kind="int", distribution=bounds)))

    def suggest_categorical(self, name: str, choices: Iterable[Any]) -> Any:
        names = names_of(choices := list(choices))
        choice = meant(
            choices, self._draw(Suggest(name=name, kind="categorical", distribution={"choices": names}))
        )
        if source := source_of(choice):
            self._reporter.send(Attributes(values={CHOICE + name: source}))
        return choice

    def _draw(self, request: Suggest) -> Any:
        self.asked.add(request.name)
        if request.name not in self:
            answer = self._reporter.ask(request)
            if isinstance(answer, dict):
                raise ValueError(f"cannot suggest {request.name}: {answer['error']}")
            self[request.name] = answer
        return self[request.name]


def require_the_same_data(used: TrialParams, ensemble: Sequence[Decoded]) -> None:
    """Refuse an ensemble whose members differ in a parameter that was `used` to make their examples."""
    for name in sorted(used.read):
        if any(params.get(name) != ensemble[0].get(name) for params in ensemble):
            raise InputError(
                f"these trials cannot form an ensemble, since they differ in {name}, on which their data "
                "depends; take one trial, and for an ensemble of it run hpsearch refit --seeds 3"
            )


@contextmanager
def shared_by(ensemble: Sequence[Decoded], reporter: Reporter) -> Iterator[TrialParams]:
    """Yield parameters with which to make an ensemble's examples. Those that are read must be alike."""
    yield (params := TrialParams(ensemble[0], reporter))
    require_the_same_data(params, ensemble)
