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


def filled(command: list[str], params: Mapping[str, Any], others: Mapping[str, Any]) -> list[str]:
    """Fill in the values. A word that only names a list becomes a word for each item, as `nargs` wants."""
    words, values = list[str](), {**others, **params}
    for word in command:
        whole = _PLACE.fullmatch(word)
        if word == "{args}" and "args" not in params:
            words += [f"--{name}={_as_text(value)}" for name, value in params.items()]
        elif whole and isinstance(items := values.get(whole[2]), list):
            words += map(_as_text, items)
        else:
            words.append(_PLACE.sub(lambda place: place[1] or _as_text(values[place[2]]), word))
    return words


def pattern_of(name: str) -> str:
    """Return a pattern that finds a metric by its name, as in `loss=0.5`, `loss 0.5` or a printed dict."""
    number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf(?:inity)?)"
    wrapping = r"""(?:[\w.]+\(|["'])?"""
    return rf"""(?<![\w./-]){re.escape(name)}["']?(?:\s*[=:]\s*|\s+){wrapping}({number})(?![\w/]|[.,]\d)"""


def value_groups(pattern: re.Pattern[str]) -> list[int]:
    groups = [group for group in range(1, pattern.groups + 1) if group != pattern.groupindex.get("step")]
    return groups or [0]


def check_command(command: list[str], params: Mapping[str, Any]) -> None:
    """Raise ValueError if the command and its parameters do not suit one another."""
    used, known = (
        names_in([word for word in command if word != "{args}"]),
        [*params, *SPLIT, "folder", "repeat", "port"],
    )
    used |= params.keys() if "{args}" in command else set()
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
        if name not in used and isinstance(setting, list | dict):
            raise ValueError(f"params.{name} is searched, but the command has no {{{name}}}")


def check_output(pattern: str | None, metrics: list[str], values: int) -> None:
    """Raise ValueError unless the study says how to find each of its values."""
    if pattern is None:
        if len(metrics) == values == 1:
            return
        advice = ', or the name under which it prints that, like metric = "loss"' if values == 1 else ""
        raise ValueError(rf"a command needs a metric_pattern that finds its value, like 'loss=(\S+)'{advice}")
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
