"""This module finds the temperature that calibrates a classifier (Guo et al. 2017) without keeping logits."""

import numpy as np
import torch
from torch import Tensor

from hpsearch.targets.metrics import BLOCK
from hpsearch.tasks.task import Indices

_SHARPNESSES = torch.logspace(-3, 3, 19, base=2)  # These are inverse temperatures.
_MOST_EXAMPLES = 2000


class Calibration:
    """This keeps the sums from which the cross-entropy at each temperature follows."""

    def __init__(self) -> None:
        self._normalisers = np.zeros(len(_SHARPNESSES))
        self._right = self._mean = 0.0  # These sum the right class's logit, and the mean logit over classes.
        self._count = 0

    def add(self, logits: Tensor, targets: Tensor, rows: Indices, total: int) -> None:
        """Add the examples numbered `rows` among `total`. Of many examples, only a fixed sample counts."""
        is_drawn = torch.from_numpy(rows * 0.6180339887 % 1 * total < _MOST_EXAMPLES)
        chosen, classes = logits[is_drawn].float(), targets[is_drawn]
        some = torch.split(_SHARPNESSES, max(BLOCK // max(chosen.numel(), 1), 1))
        self._normalisers += torch.cat(
            [(s[:, None, None] * chosen).logsumexp(2).sum(1) for s in some]
        ).numpy()
        self._right += float(chosen.gather(1, classes[:, None]).sum())
        self._mean += float(chosen.mean(1).sum())
        self._count += len(chosen)

    def temperature(self) -> float:
        doubt = 2 / (self._count + 2)  # Following Platt, a few right answers do not prove certainty.
        sharpnesses = _SHARPNESSES.numpy()
        losses = self._normalisers - sharpnesses * ((1 - doubt) * self._right + doubt * self._mean)
        middle = int(np.clip(losses.argmin(), 1, len(losses) - 2))
        near = slice(middle - 1, middle + 2)
        finer = np.log(np.geomspace(sharpnesses[middle - 1], sharpnesses[middle + 1], 101))
        parabola = np.polyval(np.polyfit(np.log(sharpnesses[near]), losses[near], 2), finer)
        return round(float(np.exp(-finer[parabola.argmin()])), 3)
