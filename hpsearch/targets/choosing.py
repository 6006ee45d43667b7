"""The data tells the kind of target. In doubt we ask, or say what we took and how to change it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hpsearch.config.study import Direction
from hpsearch.data_options.older_reading import BOUND
from hpsearch.errors import InputError
from hpsearch.targets.classes import Classes, class_sizes, refuse_ids
from hpsearch.targets.label_cells import LabelCells, are_flags, is_bracketed
from hpsearch.targets.multilabel import Multilabel
from hpsearch.targets.numbers import Numbers
from hpsearch.targets.target import Target

KINDS: dict[str, type[Target]] = {kind.kind: kind for kind in (Classes, Numbers, Multilabel)}

_FEW_FRACTIONS = 10  # So few different values may be grades, or the names of classes.
_FEW_WHOLE_NUMBERS = 20


def direction_of(metric: str) -> Direction | None:
    """A metric that is not one of ours has none."""
    known = (kind.directions[metric] for kind in KINDS.values() if metric in kind.directions)
    return "minimize" if metric == "loss" else next(known, None)


def restored_target(kind: str, labels: Sequence[str], learned: Mapping[str, Any]) -> Target:
    return KINDS[kind](labels, **learned)


def chosen_target(sources: Mapping[str, LabelCells], kind: str) -> tuple[Target, list[str]]:
    """With the kind "auto", the likeliest is taken, and any doubt about it is returned too."""
    kind, doubt = _likeliest_kind(sources["train"]) if kind == "auto" else (kind, "")
    return KINDS[kind].found_in(sources), [doubt] if doubt else []


def _likeliest_kind(cells: LabelCells) -> tuple[str, str]:
    cells = cells.with_vectors_spread()
    if len(cells.names) > 1:
        return "multilabel" if are_flags(cells.numbers) else "number", ""
    values, sizes = np.unique(cells.numbers[~np.isnan(cells.numbers)], return_counts=True)
    has_fractions = bool((values % 1 > 0).any())
    if cells.first_comma and not cells.first_non_number:
        raise InputError(
            f"{cells.first_comma} could be a decimal number, a list of labels or a class; "
            'set data.target to "number", "multilabel" or "class"'
        )
    if len(cells.with_vectors_spread(are_amounts=True).names) > 1 and all(map(is_bracketed, cells.texts)):
        raise InputError(
            f"{cells.first_non_number} could be amounts or numbered labels, and all the lists are as long; "
            'set data.target to "number" or "multilabel"'
        )
    if cells.has_formatted_numbers and (has_fractions or 2 * len(cells.texts) > len(cells.indices)):
        raise InputError(
            f"{cells.first_non_number} is not a plain number; write numbers without brackets or marks for "
            'thousands, and vectors in square brackets, or else set data.target = "class"'
        )
    if cells.first_non_number:
        are_amounts = has_fractions or any(map(BOUND.match, cells.texts))
        if are_amounts and len(values) > _FEW_FRACTIONS and sizes.sum() > 0.8 * len(cells.numbers):
            raise InputError(
                f"{cells.first_non_number} is not a number, though most of {cells.origin} is; "
                'correct it or leave the cell empty, or else set data.target = "class"'
            )
        return _kind_of_text(cells)
    if not cells.texts or (has_fractions and len(values) > max(2, min(_FEW_FRACTIONS, sizes.sum() / 2))):
        if has_fractions:
            return "number", ""
        raise _amounts_or_classes(cells, len(values))
    refuse_ids(cells)
    if len(values) > _FEW_WHOLE_NUMBERS and 4 * np.count_nonzero(sizes == 1) > len(values):
        raise _amounts_or_classes(cells, len(values))
    if len(values) <= 2:
        return "class", ""
    return "class", (
        f"the {len(values):,} different numbers in {cells.origin} were taken as classes; "
        'set data.target to "number" if they are amounts, or to "class" if this is right'
    )


def _amounts_or_classes(cells: LabelCells, different: int) -> InputError:
    return InputError(
        f"{cells.source}: the {different:,} different whole numbers in {cells.origin} could be amounts "
        'or classes; set data.target to "number" or "class"'
    )


def _kind_of_text(cells: LabelCells) -> tuple[str, str]:
    """A class may have a separator in its name: 'kinase, putative', or a lineage."""
    lists = cells.lists()
    if all(map(is_bracketed, cells.texts)) and any(len(items) != 1 for items in lists):
        return "multilabel", ""
    alone = {items[0] for items in lists if len(items) == 1}
    first, later = {items[0] for items in lists if items[1:]}, {one for items in lists for one in items[1:]}
    are_combined = bool(alone & later) and len(alone & (first | later)) > 1
    if are_combined and cells.separator != " ":
        return "multilabel", ""
    pairs = {pair for items in lists for pair in pairwise(items)}
    if not are_combined and (cells.separator == " " or len(pairs) == len(later)):
        refuse_ids(cells)
        return "class", ""
    mixtures, ingredients = len(class_sizes(cells)), len(first | later)
    if cells.separator != " " and mixtures > 2 * ingredients:
        return "multilabel", ""
    refuse_ids(cells)
    return "class", (
        f"each cell of {cells.origin} was taken as one class; set data.target to "
        f'"multilabel" if {cells.separator!r} separates labels, or to "class" if this is right'
    )
