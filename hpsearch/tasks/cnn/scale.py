"""This module chooses how large a model, and how long a trial, suit the data and the time allowed.

Speeds are nominal, not measured: the same command then gives the same space on a busy day.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpsearch.config.space import Parameter, closest
from hpsearch.config.study import StudyConfig
from hpsearch.protocol.jobs import Device

WIDTHS = (24, 32, 48, 64, 96, 128, 192, 256)
KERNEL_SIZE = 13
_NARROWEST = 32  # No first guess is narrower than this.
_AMPLE_WIDTH, _AMPLE_EPOCHS = 64, 7  # Up to this width, widening is worth more than further epochs.
_FEWEST_TRIALS = 4  # A timeout should leave room for this many trials.
_USUAL_SECONDS = 300  # A trial takes this long in a 20-minute search, and grows with a longer one's root.
_UNTIMED_SECONDS, _UNTIMED_THREADS = 90, 2
_FEWEST_EPOCHS = 3  # Pruning and early stopping need this many epochs to go by.


@dataclass(frozen=True)
class Scale:
    filters: int
    num_layers: int
    batch_size: int
    epochs: int
    examples_per_epoch: int | None


def scale(lengths: NDArray[Any], study: StudyConfig, device: Device) -> Scale:
    """Choose the widest model that there is time to train well. What [params] says comes first."""
    allowed = _trial_seconds(study)
    threads = device.threads if allowed else _UNTIMED_THREADS
    examples = study.examples_per_epoch or len(lengths)
    # Small data is gone through more often, and cannot feed a wide model.
    wanted = min(max(round(1600 / math.sqrt(examples)), _FEWEST_EPOCHS), 25)
    widest = max(_AMPLE_WIDTH, 1.5 * math.sqrt(len(lengths)))
    layers = _stated(study, "num_layers", _layers_to_span(float(np.median(lengths))))
    batch_size = _stated(study, "batch_size", min(max(2 ** round(math.log2(examples**0.5 / 2)), 16), 256))
    length = float(lengths.mean())

    def affordable_epochs(filters: int) -> float:
        step = _step_seconds(filters, layers, batch_size * length, device.kind, threads)
        return (allowed or _UNTIMED_SECONDS) / (step * examples / batch_size)

    def worthwhile(filters: int) -> bool:
        enough = wanted if filters > _AMPLE_WIDTH else min(wanted, _AMPLE_EPOCHS)
        # On a GPU, some width costs nothing.
        return filters <= widest and affordable_epochs(filters) >= min(enough, affordable_epochs(_NARROWEST))

    filters = _stated(study, "filters", max(filter(worthwhile, WIDTHS)))
    affordable, shorter = affordable_epochs(filters), None
    settled = study.examples_per_epoch or "epochs" in study.params
    if affordable < _FEWEST_EPOCHS and allowed and not settled:
        shorter = max(int(examples * affordable / _FEWEST_EPOCHS), min(examples, 10 * batch_size))
    epochs = max(min(round(affordable), wanted * 3 // 2), _FEWEST_EPOCHS)
    return Scale(filters, layers, batch_size, epochs, shorter)


def _trial_seconds(study: StudyConfig) -> float | None:
    """Return a trial's time, or None unless the clock ends the search. With few `trials` it only pauses."""
    if not study.timeout or (study.trials or math.inf) <= _FEWEST_TRIALS:
        return None
    share = study.timeout / _FEWEST_TRIALS
    return min(share, math.sqrt(share * _USUAL_SECONDS))


def _layers_to_span(length: float) -> int:
    """Return enough dilated blocks for each position to see both ends of a typical read."""
    return min(max(math.ceil(math.log2(2 * length / (KERNEL_SIZE - 1))), 2), 6)


def _step_seconds(filters: int, layers: int, positions: float, kind: str, threads: int) -> float:
    """Estimate a step's time from a fit to an AVX2 core. A GPU counts as 100 that work while Python does."""
    blocks = layers + 0.5  # The stem and the pooling count as half a block.
    overhead, work = 0.003 * blocks, 1.7e-10 * blocks * filters * (filters + 100) * positions
    return max(overhead, work / 100) if kind == "cuda" else overhead + work / threads**0.85


def _stated(study: StudyConfig, name: str, wish: int) -> int:
    """Return the value nearest to `wish` that [params] allows. A mistake there is reported later."""
    with suppress(ValueError):
        value = closest(
            Parameter(kind="int", default=wish, at_least=0).check(study.params.get(name, wish)), wish
        )
        if isinstance(value, int):
            return max(value, 1)
    return wish
