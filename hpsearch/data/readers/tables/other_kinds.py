"""Some tables are about sequences without holding any that a model could read. Each is told by name."""

import re
from collections.abc import Sequence

_CHANGE = r"(?:[cp]\.)?(?:[A-Z][a-z]{0,2}\d+(?:[A-Z*=][a-z]{0,2}|del)|\d+[ACGT]>[ACGT])"
_MUTATIONS = re.compile(rf"{_CHANGE}(?:[,;:/+_ ]+{_CHANGE})*")
_MODIFIED = re.compile(r"(?=.*[(\[_])(?=(?:.*?[A-Z]){5})[_.-]?n?(?:[A-Z-]|\(\w[^)]*\)+|\[[^]]+\])++[_.-]?")


def has_mutations(column: Sequence[str]) -> bool:
    return sum(bool(_MUTATIONS.fullmatch(cell[:200])) for cell in column) > 0.8 * len(column)


def what_it_holds(column: Sequence[str]) -> str | None:
    """It says what the cells are and what to do, if they stand for sequences in another notation."""
    if has_mutations(column):
        example = next(cell for cell in column if _MUTATIONS.fullmatch(cell[:200]))
        return (
            f"holds mutations like {example[:40]!r}, and a model needs whole sequences; apply each row's to "
            "the wild type, and put the result in a column named sequence"
        )
    modified = [cell for cell in column if _MODIFIED.fullmatch(cell[:200])]
    plain = sum(cell.isupper() and cell.isalpha() for cell in column)
    if modified and plain + len(modified) > 0.8 * len(column):
        return (
            f"holds modified peptides like {modified[0][:40]!r}, and only plain letters can be read; "
            "take the marks out, or encode them in a task of your own"
        )
    return None


def are_intervals(columns: Sequence[Sequence[str]]) -> bool:
    """BED's first three columns are a chromosome, a start and an end."""
    places = zip(*columns[1:3], strict=True)
    return len(columns) > 2 and all(
        start.isdecimal() and end.isdecimal() and float(start) < float(end) for start, end in places
    )
