"""What an earlier release's way of reading implied is turned into `[data]` options, once, on opening.

The readers then have one behaviour, and an older study or model keeps its examples. A change that would
give an accepted file other examples needs an option that undoes it, and a step here that sets the option.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

DataTable = dict[str, Any]
BOUND = re.compile(r"[<>\u2264\u2265]=?\s*[+-]?\.?\d")  # A measurement beyond its range is written so.

# Earlier releases wrote `rules = N` in place of these options.
_RULES: dict[int, DataTable] = {
    1: {
        "as_written": ("k-mers", "annotations", "booleans", "apostrophes"),
        "target": "class",
        "split_column": False,
    },
    2: {"as_written": ("apostrophes",)},
    3: {},
}
_RULES_OF_CARD_FORMAT = {1: 1, 2: 2}  # A later card states all of its options.
_FIRST_DEFINITION_WITH_RULES = 4
# Before it had the key `similarity`, hpsearch passed over these too.
_UNHEEDED = ("hints", "unlisted ids")
_WINDOWS: DataTable = {"encoding": "cp1252"}


def without_rules(table: DataTable) -> DataTable:
    """An option that the table sets itself is stronger than what its `rules` implied."""
    if "rules" not in table:
        return table
    rules = table["rules"]
    if type(rules) is not int or rules not in _RULES:
        raise ValueError(f"rules should be 1, 2 or 3, not {rules!r}")
    implied = {key: value for key, value in _RULES[rules].items() if table.get(key) in (None, "auto")}
    return {key: value for key, value in table.items() if key != "rules"} | implied


def of_card(table: DataTable | None, format: int) -> DataTable | None:
    if table is None or format not in _RULES_OF_CARD_FORMAT:
        return table
    return _unheeding(without_rules({"rules": _RULES_OF_CARD_FORMAT[format]} | table))


def of_definition(table: DataTable | None, format: int, description: Mapping[str, Any]) -> DataTable | None:
    """Earlier releases fell back on Windows-1252, and the study's stored warnings say whether they did."""
    if table is None or "similarity" in table:
        return table
    if any("was read as Windows-1252" in warning for warning in description.get("warnings", [])):
        table = table | _WINDOWS
    table = without_rules(table | {"rules": 1} if format < _FIRST_DEFINITION_WITH_RULES else table)
    # A cell like <0.1 among many whole numbers was taken for a class.
    has_a_bound = description.get("target") == "class" and any(map(BOUND.match, description["labels"]))
    return _unheeding(table) | {"similarity": "off"} | ({"target": "class"} if has_a_bound else {})


def _unheeding(table: DataTable) -> DataTable:
    return table | {"as_written": (*table.get("as_written", ()), *_UNHEEDED)}


def lasting(stored: Mapping[str, Any]) -> DataTable:
    """The study file does not have the options that came from here, so a later run must take them over."""
    if not stored["as_written"]:
        return {}
    older = _RULES[1] | _WINDOWS | {"similarity": "off"}
    implied = {key: value for key, value in older.items() if stored[key] == value}
    return implied | {"as_written": stored["as_written"]}


def other_causes(table: Mapping[str, Any]) -> Iterator[str]:
    """No option undoes these changes, so the message that refuses an older study's data names them."""
    if set(table.get("as_written", ())).issuperset(_RULES[1]["as_written"]):
        yield (
            "if the files are untouched, release 0.1 read them otherwise: it lost the records after a "
            "stray quote, kept all titles of a merged FASTA header, and guessed columns by other rules"
        )
    if table.get("as_written") and table["encoding"] == _WINDOWS["encoding"]:
        yield 'its files are read as cp1252; if any is UTF-8, convert all and set data.encoding = "utf-8"'
