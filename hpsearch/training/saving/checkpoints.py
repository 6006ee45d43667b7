"""This module keeps a trial's checkpoints, and the weights of its best epoch."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsearch.paths import TrialFolder
from hpsearch.training.saving import tensors
from hpsearch.training.saving.frozen import Frozen, completed
from hpsearch.util.files import duplicate

_KEPT = 2  # The latest checkpoint is kept, and one to fall back on.


class Checkpoints:
    def __init__(self, trial: TrialFolder, lease_generation: int, frozen: Frozen) -> None:
        self._frozen = frozen
        self._all = trial.checkpoints
        self._own = trial.lease(lease_generation)

    def best(self, validation: int) -> Path:
        return self._own / f"best-{validation:06}.safetensors"

    def save_best(self, weights: dict[str, Any], validation: int) -> None:
        tensors.save(self._frozen.set_aside(weights), self.best(validation))
        # Each kept checkpoint may still refer to an earlier one.
        for path in sorted(self._own.glob("best-*"))[: -_KEPT - 1]:
            path.unlink()

    def save(self, state: dict[str, Any], step: int, validations: int) -> None:
        state = state | {"model": self._frozen.set_aside(state["model"])}
        tensors.save(state, self._own / f"step-{step:010}-{validations:06}.safetensors")
        saved = sorted(self._own.glob("step-*"))
        for path in [*saved[:-_KEPT], *self._own.glob(".*")]:
            path.unlink()
        if len(saved) >= _KEPT:
            for folder in self._all.iterdir():
                if folder.name < self._own.name:
                    shutil.rmtree(folder, ignore_errors=True)

    def keep_only_latest(self, best_validation: int) -> None:
        """Delete all but the latest checkpoint and the best weights, as many paused trials may wait."""
        kept = {max(self._all.glob("lease-*/step-*")), self.best(best_validation)}
        for folder in self._all.iterdir():
            for path in set(folder.iterdir()) - kept if folder.name <= self._own.name else ():
                path.unlink(missing_ok=True)

    def latest(self, complain: Callable[[str], None]) -> dict[str, Any] | None:
        """Return the newest undamaged state, and copy its best weights to this lease if they still exist."""
        for path in sorted(self._all.glob("lease-*/step-*"), reverse=True):
            try:
                state: dict[str, Any] = tensors.load(path)
                state["model"] = completed(state.get("model", {}), path)
            except tensors.Damaged as error:
                complain(f"Passing over a damaged checkpoint ({error}).")
                path.unlink(missing_ok=True)
                continue
            if (best := state["record"]["best"]) and path.parent != self._own:
                own = self.best(best["validation"])
                with suppress(FileNotFoundError):
                    duplicate(path.with_name(own.name), own)
            return state
        return None

    def require_best(self, validation: int) -> None:
        """Raise Damaged if the best weights cannot be read."""
        path = self.best(validation)
        completed(tensors.load(path), path)
