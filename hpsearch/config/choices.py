"""Optuna stores only plain values, so any other choice, such as a tuple or a class, is stored by a name."""

import ast
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from hpsearch.config.space import Value

_NOT_A_LITERAL = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)


def names_of(choices: Sequence[Any]) -> list[Value]:
    names = list(map(name_of, choices))
    if len(set(names)) < len(names):  # Choices may share a name, as several lambdas do.
        return [own if own is choices[index] else f"{own} {index}" for index, own in enumerate(names)]
    return names


def name_of(choice: Any) -> Value:
    if isinstance(choice, np.generic):
        choice = choice.item()
    return choice if isinstance(choice, Value) else getattr(choice, "__name__", str(choice))


def as_plain(wish: Any) -> Any:
    """Return a wish for a choice in the form in which JSON keeps it."""
    return json.loads(
        json.dumps(wish, default=lambda one: one.tolist() if hasattr(one, "ndim") else name_of(one))
    )


def among(names: Sequence[Any], wish: Any) -> Any:
    """Return the name that `wish` means, or else `wish`. A list can mean a tuple, which JSON lacks."""
    return wish if wish in names else next((name for name in names if _as_json(name) == _as_json(wish)), wish)


def meant(choices: Sequence[Any], wish: Any) -> Any:
    """Return the choice that `wish` means, or else `wish`, which a study file may have set."""
    names = names_of(choices)
    return choices[names.index(name)] if (name := among(names, wish)) in names else wish


def _as_json(choice: Any) -> Any:
    with suppress(*_NOT_A_LITERAL):
        found = ast.literal_eval(choice) if isinstance(choice, str) else choice
        return json.dumps(found, default=name_of) if isinstance(found, list | tuple | dict) else choice
    return choice


def source_of(choice: Any) -> str | None:
    """Return the text from which `restored` makes this choice again, if it needs and has one."""
    if isinstance(choice, Value | np.generic):
        return None
    if hasattr(choice, "__qualname__"):
        return f"{choice.__module__}:{getattr(choice, '__name__', '')}"
    with suppress(*_NOT_A_LITERAL):
        return repr(choice) if ast.literal_eval(repr(choice)) == choice else None
    return None


def restored(source: str, otherwise: Any) -> Any:
    """Find a class or a function only in a module that is loaded, so that a database can run no code."""
    with suppress(*_NOT_A_LITERAL):
        return ast.literal_eval(source)
    module, _, name = source.partition(":")
    return vars(sys.modules[module]).get(name, otherwise) if module in sys.modules else otherwise
