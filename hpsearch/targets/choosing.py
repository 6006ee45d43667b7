"""Telling the kind of target from the data. In doubt we ask, or say what we took and how to change it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hpsearch.config.study import Direction
from hpsearch.errors import InputError
from hpsearch.targets.classes import Classes, class_sizes, refuse_ids
from hpsearch.targets.label_cells import Answers, are_flags, is_bracketed
from hpsearch.targets.multilabel import Multilabel
from hpsearch.targets.numbers import Numbers
from hpsearch.targets.target import Target

KINDS: dict[str, type[Target]] = {kind.kind: kind for kind in (Classes, Numbers, Multilabel)}

_FEW_FRACTIONS = 10  # different values, which may be grades or the names of classes
_FEW_WHOLE_NUMBERS = 20


def direction_of(metric: str) -> Direction | None:
    """None unless the metric is one of ours."""
    known = (kind.directions[metric] for kind in KINDS.values() if metric in kind.directions)
    return "minimize" if metric == "loss" else next(known, None)


def restored_target(kind: str, labels: Sequence[str], learned: Mapping[str, Any]) -> Target:
    return KINDS[kind](labels, **learned)


def chosen_target(sources: Mapping[str, Answers], kind: str) -> tuple[Target, list[str]]:
    """The target of this kind, or for "auto" of the likeliest; and any doubt about it."""
    kind, doubt = likeliest_kind(sources["train"]) if kind == "auto" else (kind, "")
    return KINDS[kind].found_in(sources), [doubt] * bool(doubt)


def likeliest_kind(answers: Answers) -> tuple[str, str]:
    answers = answers.in_columns()
    if len(answers.names) > 1:
        return "multilabel" if are_flags(answers.numbers) else "number", ""
    values, sizes = np.unique(answers.numbers[~np.isnan(answers.numbers)], return_counts=True)
    has_fractions = bool((values % 1 > 0).any())
    if answers.first_comma and not answers.first_text:
        raise InputError(
            f"{answers.first_comma} could be a decimal number, a list of labels or a class; "
            'set data.target to "number", "multilabel" or "class"'
        )
    if len(answers.in_columns(are_amounts=True).names) > 1 and all(map(is_bracketed, answers.texts)):
        raise InputError(
            f"{answers.first_text} could be amounts or numbered labels, and all the lists are as long; "
            'set data.target to "number" or "multilabel"'
        )
    if answers.first_text:
        if has_fractions and len(values) > _FEW_FRACTIONS and sizes.sum() > 0.8 * len(answers.numbers):
            raise InputError(
                f"{answers.first_text} is not a number, though most of {answers.origin} is; "
                'correct it or leave the cell empty, or else set data.target = "class"'
            )
        return _kind_of_text(answers)
    if not answers.texts or (has_fractions and len(values) > max(2, min(_FEW_FRACTIONS, sizes.sum() / 2))):
        if has_fractions:
            return "number", ""
        raise _amounts_or_classes(answers, len(values))
    refuse_ids(answers)
    if len(values) > _FEW_WHOLE_NUMBERS and 4 * np.count_nonzero(sizes == 1) > len(values):
        raise _amounts_or_classes(answers, len(values))
    doubt = (
        f"the {len(values):,} different numbers in {answers.origin} were taken as classes; "
        'set data.target to "number" if they are amounts, or to "class" if this is right'
    )
    return "class", doubt * (len(values) > 2)


def _amounts_or_classes(answers: Answers, different: int) -> InputError:
    return InputError(
        f"{answers.source}: the {different:,} different whole numbers in {answers.origin} could be amounts "
        'or classes; set data.target to "number" or "class"'
    )


def _kind_of_text(answers: Answers) -> tuple[str, str]:
    """A class may have a separator in its name: 'kinase, putative', or a lineage."""
    lists = answers.lists()
    if all(map(is_bracketed, answers.texts)) and any(len(items) != 1 for items in lists):
        return "multilabel", ""
    alone = {items[0] for items in lists if len(items) == 1}
    first, later = {items[0] for items in lists if items[1:]}, {one for items in lists for one in items[1:]}
    are_combined = bool(alone & later) and len(alone & (first | later)) > 1
    if are_combined and answers.separator != " ":
        return "multilabel", ""
    pairs = {pair for items in lists for pair in pairwise(items)}
    if not are_combined and (answers.separator == " " or len(pairs) == len(later)):
        refuse_ids(answers)
        return "class", ""
    mixtures, ingredients = len(class_sizes(answers)), len(first | later)
    if answers.separator != " " and mixtures > 2 * ingredients:
        return "multilabel", ""
    refuse_ids(answers)
    return "class", (
        f"each cell of {answers.origin} was taken as one class; set data.target to "
        f'"multilabel" if {answers.separator!r} separates labels, or to "class" if this is right'
    )
