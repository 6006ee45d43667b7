"""The leader and its helpers send one another these messages, and agree on each one's share."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hpsearch.config.study import Precision
from hpsearch.protocol.jobs import MemoryFindings
from hpsearch.tasks.task import Indices, Sums
from hpsearch.training.feeding.batches import Forecast, Selection
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.step.microbatch import MicroBatcher, MicroBatchShape, longest_first

Work = Literal["step", "audit", "validation"]


class Start(NamedTuple):
    """The leader's probe found these, and a helper's own begins with them."""

    precision: Precision
    findings: MemoryFindings


class News(NamedTuple):
    """The task's hooks may have changed these. A helper answers that it is `Done`."""

    own: dict[str, Any] | None  # These are attributes, as `OwnState` packs them.
    layout: dict[str, tuple[torch.Size, torch.dtype]]  # These tensors will come with the next order.
    renews_batches: bool


class Order(NamedTuple):
    """A broadcast of the tensors of these `names` follows. In an audit, each computes the whole step."""

    work: Work
    names: list[str]
    run: dict[str, float]  # These are the fields of the `Run` that change.
    scaling: tuple[float, bool]
    held: tuple[Examples, Indices, Indices] | None = None  # Only the leader reads a stream.


class Done(NamedTuple):
    """This ends a helper's answer. For a step, it is told which dense gradients to add up."""

    totals: tuple[float, float] = (0, 0)  # These are the sum and the weight of its loss.
    logged: tuple[tuple[Sums, float], ...] = ()
    shapes: tuple[MicroBatchShape, ...] = ()
    dense: tuple[str, ...] = ()  # These parameters have a dense gradient.
    sparse: tuple[tuple[str, Tensor], ...] = ()
    norms: tuple[float, ...] = ()  # An audit has one for each parameter's gradient.


class Unshareable(Exception):
    """The work cannot be shared, for the reason given. A helper may send this in place of any answer."""


def share_of(rank: int, ranks: int, batcher: MicroBatcher, sizes: NDArray[Any]) -> Indices:
    """Return the rank's places among examples of these sizes. Shares are about equal, and rank 0 has one.

    Micro-batches that must stay whole go to one rank each.
    """
    order = longest_first(sizes)
    cuts = np.arange(1, len(order) + 1)
    if batcher.whole:
        cuts = np.array([part.stop for part in batcher.parts(sizes[order], 0)])
    before = sizes[order].cumsum(dtype=np.int64)[cuts - 1]
    nearest = np.searchsorted((before[:-1] + before[1:]) / 2, before[-1] * np.arange(1, ranks) / ranks)
    bounds = [0, *cuts[nearest], len(order)]
    return order[bounds[rank] : bounds[rank + 1]]


def share_of_steps(
    rank: int, ranks: int, batcher: MicroBatcher, examples: Examples, step: Selection, later: Forecast
) -> tuple[Indices, Indices, Forecast]:
    """Return the rank's examples of this step with their seeds, and those of later steps, for its loaders."""

    def own(step: Selection) -> Selection:
        places = share_of(rank, ranks, batcher, examples.sizes[step[0]])
        return step[0][places], step[1][places]

    def own_later() -> Iterator[Selection]:
        return map(own, later())

    return *own(step), own_later
