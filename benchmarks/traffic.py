"""The bytes that paging moves on a GPU, the least that any policy could, and what an H100 would take.

python -m benchmarks.traffic resnet
"""

import importlib
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from scipy import optimize, sparse
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.paging import GPT2_LIMIT_MB, LARGE
from hpsearch.memory.limit import DataLimit
from hpsearch.paging.check import pager_for
from hpsearch.util.units import MB

# An H100 is assumed to do this much in a second: in TF32, in its own memory, and each way over PCIe 5.
FLOPS, DEVICE_BYTES, LINK_BYTES = 200e12, 2.5e12, 50e9


class Trace:
    """When each page is used, whether it is written then, and when it is freed."""

    def __init__(self, pager) -> None:
        self.uses, self.sizes, self.deaths, self.written = defaultdict(list), {}, {}, set()
        forecast = self.forecast = pager.pages.forecast
        use, free, begin = forecast.use, forecast.free, pager._begin

        def on_use(call, page):
            self.uses[page.serial].append(call.time)
            self.sizes[page.serial] = page.size
            use(call, page)

        def on_free(page):
            self.deaths[page.serial] = forecast.now + 1
            free(page)

        def on_begin(operation, inputs):
            call, held = begin(operation, inputs)
            keys = {storage._cdata for storage in pager.pages.large(operation.written())}
            self.written |= {(page.serial, call.time) for page in held if page.key in keys}
            return call, held

        forecast.use, forecast.free, pager._begin = on_use, on_free, on_begin

    def least_traffic(self, limit: int) -> float:
        """A linear program. It knows the future, may split a page, and keeps no reserve, so it is a bound."""
        end = self.forecast.now + 1
        live, costs, away, copies = np.zeros(end + 1), [], [], []
        for page, times in self.uses.items():
            size, death = self.sizes[page] / MB, self.deaths.get(page, end)
            live[times[0]] += size
            live[death] -= size
            for index, (time, then) in enumerate(zip(times, [*times[1:], death], strict=True)):
                if not index or (page, time) in self.written:  # So much of this version is written down.
                    version = len(costs)
                    costs.append(size)
                if then > time + 1:  # So much of it is away until then, and is fetched unless it is freed.
                    away += [(time + 1, len(costs), size), (then, len(costs), -size)]
                    copies += [(len(costs), version)]
                    costs.append(size if index + 1 < len(times) else 0)
        rows, columns, amounts = zip(*away, strict=True)
        changes = sparse.coo_array((amounts, (rows, columns)), (end + 1, len(costs)))
        totals = sparse.eye_array(end + 1) - sparse.eye_array(end + 1, k=-1)  # All that is away at each time.
        pairs = np.repeat(np.arange(len(copies)), 2), np.ravel(copies)
        within = sparse.coo_array((np.tile([1, -1], len(copies)), pairs), (len(copies), len(costs) + end + 1))
        found = optimize.linprog(
            np.append(costs, np.zeros(end + 1)),
            within,
            np.zeros(len(copies)),
            sparse.hstack([changes, -totals]),
            np.zeros(end + 1),
            [(0, 1)] * len(costs) + [(excess, None) for excess in live.cumsum() - limit / MB],
        )
        return found.fun * MB


def main(name: str) -> None:
    train, sizes = importlib.import_module(f"benchmarks.programs.{name}").train, LARGE[name]
    with FlopCounterMode(display=False) as counter:
        train("cuda", **sizes | {"steps": 1})
    peak, steps = torch.cuda.max_memory_reserved(), sizes["steps"]
    limit = peak // 6 if name == "resnet" else GPT2_LIMIT_MB * MB
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.get_device_properties(0).total_memory)
    trace = Trace(pager := pager_for("cuda", Path(), DataLimit()))
    pager.start()
    train("cuda", **sizes)
    down, up, least = (
        pager.pages.written / steps,
        pager.pages.fetched / steps,
        trace.least_traffic(limit) / steps,
    )
    touched = sum(len(times) * trace.sizes[page] for page, times in trace.uses.items()) / steps
    computing = counter.get_total_flops() / FLOPS + touched / DEVICE_BYTES
    best, worst = max(computing, max(up, down) / LINK_BYTES), computing + (up + down) / LINK_BYTES
    print(
        f"{name} in {limit / MB:,.0f} MB: a step moves {down / MB:,.0f} MB down and {up / MB:,.0f} MB up, "
        f"{(up + down) / least:.2f} times the least ({least / MB:,.0f} MB). An estimate for an H100: "
        f"{1000 * computing:.0f} ms become {1000 * best:.0f} to {1000 * worst:.0f} ms."
    )


if __name__ == "__main__":
    main(sys.argv[1])
