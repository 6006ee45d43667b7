"""A model predicts a class, numbers, or several labels. PyTorch is imported only where a trial needs it."""

from hpsearch.targets.choosing import KINDS, chosen_target, direction_of, restored_target
from hpsearch.targets.classes import Classes
from hpsearch.targets.multilabel import Multilabel
from hpsearch.targets.numbers import Numbers
from hpsearch.targets.target import Target

__all__ = [
    "KINDS",
    "Classes",
    "Multilabel",
    "Numbers",
    "Target",
    "chosen_target",
    "direction_of",
    "restored_target",
]
