"""This module decides how many loaders are worth having, from the times of fetching and computing."""

import math
import resource
import time
from dataclasses import dataclass

MOST_CHOSEN = 16  # A study may ask for more loaders than this.
_SHORTEST_FETCH = 0.002  # Passing a micro-batch between processes takes a good part of these seconds.


class Moment:
    def __init__(self) -> None:
        self.clock, self.computed = time.monotonic(), time.process_time()
        self.sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


@dataclass
class Spent:
    """This records time on the clock, and how much of it needed a core."""

    seconds: float = 0
    core_seconds: float = 0
    examples: int = 0
    micro_batches: int = 0

    def add(self, since: Moment, examples: int) -> None:
        now = Moment()
        seconds, computed = now.clock - since.clock, now.computed - since.computed
        self.seconds += seconds
        # A thread that never slept was waiting for a core whenever it did not compute.
        self.core_seconds += computed if now.sleeps > since.sleeps else max(seconds, computed)
        self.examples += examples
        self.micro_batches += 1


def loaders_worth_having(fetching: Spent, computing: Spent, cores: int) -> int:
    """Return enough loaders for the fastest pace that the cores allow, or 0 if that gains little."""
    if min(fetching.micro_batches, computing.micro_batches) < 2:
        return 0
    fetch, compute = (spent.seconds / spent.examples for spent in (fetching, computing))
    work = sum(spent.core_seconds / spent.examples for spent in (fetching, computing))
    fastest = max(compute, work / cores, fetch / MOST_CHOSEN)
    if fastest > 0.9 * (fetch + compute) or fetching.seconds < _SHORTEST_FETCH * fetching.micro_batches:
        return 0
    return min(math.ceil(1.25 * fetch / fastest), MOST_CHOSEN)
