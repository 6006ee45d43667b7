"""These rules choose how a task's examples are cut into micro-batches."""

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hpsearch.tasks.task import defines
from hpsearch.training.feeding.batches import Batches
from hpsearch.training.feeding.examples import Examples, largest_shape
from hpsearch.training.step.microbatch import MOST_EXAMPLES, MicroBatcher, longest_first

_MOST_ENLARGED = 16
_FEWEST_PARTS = 4  # A set that is fetched example by example keeps this many parts, for loaders to share.


def batcher_for(
    batches: Batches, examples: Examples, params: Mapping[str, Any], *, coupled: bool, draws: bool = False
) -> MicroBatcher:
    """Coupled examples go in batches of `batch_size`. Those that only draw are cut alike in any memory."""
    task, study, slack = batches.task, batches.task.study, batches.runtime.padding_slack
    most = min(study.max_micro_batch or MOST_EXAMPLES, MOST_EXAMPLES)
    batch = sys.maxsize if params["batch_size"] == "full" else params["batch_size"]
    whole = study.split_steps == "never" or (study.split_steps == "auto" and (coupled or draws))
    if coupled:
        return MicroBatcher(
            task.packed, batch if whole else min(batch, most), math.inf, whole, batch_size=batch
        )
    if examples.guessed:
        # Not knowing what a position costs, we part with padding only once it doubles a typical step.
        slack = max(slack, int(min(batch, len(examples.sizes)) * np.median(examples.sizes)))
    return MicroBatcher(task.packed, min(batch, most) if whole or examples.guessed else most, slack, whole)


def enlarged(
    batches: Batches, examples: Examples, batcher: MicroBatcher, positions: int, affordable: float = math.inf
) -> tuple[MicroBatcher, int]:
    """For a pass without gradients, multiply `positions` by up to `affordable` while that is faster.

    It depends on no timing, so the micro-batches are the same with any number of loaders.
    """
    task, sizes = batches.task, examples.sizes
    times = min(affordable, _MOST_ENLARGED)
    if not defines(task, "batch"):
        times = min(times, sizes.sum(dtype=np.int64) / _FEWEST_PARTS / max(positions, 1))
    if times < 2 or batcher.whole or task.study.max_micro_batch or not positions:
        return batcher, positions
    sample = np.arange(len(sizes))[:: -(-len(sizes) // 8)]
    sample = sample[sizes[sample] <= np.median(sizes[sample])]
    sample = sample[longest_first(sizes[sample])]  # A task always gets its examples in this order.
    with batches.runtime.unlimited():
        numbers = math.prod(largest_shape(batches.make(examples.dataset, sample, sample)))
    times = min(times, batches.runtime.large_input * sizes[sample].sum() / max(numbers * positions, 1))
    times = 2 ** int(math.log2(max(times, 1)))
    return replace(
        batcher, most_examples=min(batcher.most_examples * times, MOST_EXAMPLES)
    ), positions * times
