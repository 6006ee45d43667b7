"""This module checks and fills in a study's `command`, whose words name parameters in braces."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hpsearch.errors import nearest

SPLIT = ("micro_batch", "accumulation_steps")  # These two divide the parameter batch_size.
# Other braces stay as they are, since they may be JSON or Hydra's ${name}.
_PLACE = re.compile(r"\{(\{[\w.+-]+\})\}|(?<!\$)\{([^\W\d][\w.+-]*)\}")


def names_in(command: list[str]) -> set[str]:
    return {place[2] for word in command for place in _PLACE.finditer(word) if place[2]}


def filled(command: list[str], values: Mapping[str, Any]) -> list[str]:
    """Fill in the values. A word that only names a list becomes a word for each item, as `nargs` wants."""
    words: list[str] = []
    for word in command:
        whole = _PLACE.fullmatch(word)
        if whole and isinstance(items := values.get(whole[2]), list):
            words += map(_as_text, items)
        else:
            words.append(_PLACE.sub(lambda place: place[1] or _as_text(values[place[2]]), word))
    return words


def value_groups(pattern: re.Pattern[str]) -> list[int]:
    groups = [group for group in range(1, pattern.groups + 1) if group != pattern.groupindex.get("step")]
    return groups or [0]


def check_command(command: list[str], pattern: str | None, params: Mapping[str, Any], values: int) -> None:
    """Raise ValueError if the command, its parameters and its pattern do not suit one another."""
    used, known = names_in(command), [*params, *SPLIT, "folder", "repeat"]
    for name in sorted(used.difference(known)):
        place = "{" + name + "}"
        raise ValueError(
            f"command: {place} is not in [params]; {nearest(name, known)} ({{{place}}} keeps the braces)"
        )
    if (used - params.keys()).intersection(SPLIT):
        if "batch_size" not in params:
            raise ValueError("command: {micro_batch} and {accumulation_steps} need batch_size in [params]")
        used.add("batch_size")
    for name, setting in params.items():
        if isinstance(setting, dict) and not setting.keys() & {"low", "high"}:
            raise ValueError(f'params.{name}: this is no range; put a name with a dot in quotes, like "a.b"')
        if name not in used and isinstance(setting, list | dict):
            raise ValueError(f"params.{name} is searched, but the command has no {{{name}}}")
    if pattern is None:
        raise ValueError(r"a command needs a metric_pattern that finds its value, like 'loss=(\S+)'")
    try:
        groups = value_groups(re.compile(pattern))
    except re.error as error:
        raise ValueError(f"metric_pattern: {error}") from None
    if len(groups) != values:
        raise ValueError(
            f"metric_pattern: it must have one group for each direction, and has {len(groups)} for {values}; "
            "write any other as (?:...)"
        )


def _as_text(value: Any) -> str:
    if isinstance(value, float):  # argparse takes -1e-05 for an option, and YAML takes 1e-05 for text.
        return np.format_float_positional(value, trim="0")
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
