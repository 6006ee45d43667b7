"""Running a training loop that is the user's own: a plain function of a trial, as Optuna calls one."""

import json
import math
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import Attributes, Finished, Report, Resumed, Risk, Verdict
from hpsearch.protocol.jobs import Knowledge, RunObjective
from hpsearch.tasks.user_code import import_object
from hpsearch.training.reporter import Reporter, TrialParams
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import check_code
from hpsearch.util.seeds import derive
from hpsearch.util.units import MB

# Attributes that the worker counts with or decides by.
_RESERVED = {
    "outcome",
    "restarts",
    "oom_recoveries",
    "probe_seconds",
    "recovery_seconds",
    "memory_limit_mb",
    "retry_of",
}


class Split(NamedTuple):
    micro_batch: int
    accumulation_steps: int


class Trial:
    """What an objective is called with. It has the parts of `optuna.Trial` that objectives use."""

    def __init__(self, job: RunObjective, reporter: Reporter) -> None:
        self.number = job.number
        self.folder: Path = TrialFolder(job.folder).user_files
        """This trial's own, and the same after a restart."""
        self.device = job.device.kind
        self.user_attrs: dict[str, Any] = {}
        self.last_value: float | None = None
        self._job, self._reporter, self._prune = job, reporter, False
        self._params = TrialParams(job.params, reporter)
        self.suggest_float = self._params.suggest_float
        self.suggest_int = self._params.suggest_int
        self.suggest_categorical = self._params.suggest_categorical

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._params)

    def suggest_uniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> float:
        return self.suggest_float(name, low, high, step=q)

    def report(self, value: float, step: int) -> None:
        self.last_value = float(value)
        self._prune = self._reporter.ask(Report(step=int(step), value=float(value))) == Verdict.STOP

    def should_prune(self) -> bool:
        return self._prune

    def set_user_attr(self, key: str, value: Any) -> None:
        plain = json.loads(
            json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
        )
        self.user_attrs[key] = plain
        self._reporter.send(Attributes(values={f"user_{key}" if key in _RESERVED else key: plain}))

    def split_batch(self, batch_size: int) -> Split:
        """A micro-batch and accumulation steps whose product is `batch_size`.

        After an OOM the objective is called again, and this gives a smaller micro-batch.
        """
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        most = min(self._job.knowledge.train or batch_size, self._job.config.max_micro_batch or batch_size)
        micro_batch = next(size for size in range(most, 0, -1) if batch_size % size == 0)
        self._reporter.send(Attributes(values={"micro_batch": micro_batch}))
        self._reporter.send(
            Risk(stage="training", fallback=Knowledge(train=micro_batch // 2) if micro_batch > 1 else None)
        )
        return Split(micro_batch, batch_size // micro_batch)

    def unused_params(self) -> list[str]:
        return [name for name in self._job.config.params if name not in self._params.asked]


def run_objective(job: RunObjective, reporter: Reporter, runtime: Runtime) -> Finished:
    assert job.config.objective
    reporter.send(Risk(stage="loading", subject="data"))
    check_code(job)
    objective, trial = import_object(job.config.objective), Trial(job, reporter)
    trial.folder.mkdir(parents=True, exist_ok=True)
    threading.Thread(target=_keep_refreshing, args=(runtime,), daemon=True).start()
    runtime.mark_idle()
    runtime.enforce()
    runtime.settle(peak=runtime.limit if job.knowledge.train else 1024 * MB)  # a guess, with no probe
    runtime.take_peak()
    runtime.seed(derive(job.config.seed, job.number))
    reporter.send(Resumed(step=0))
    reporter.send(Risk(stage="training", detail="with trial.split_batch, it could try a smaller micro-batch"))
    try:
        result = objective(trial)
    except Exception as error:
        if not any(kind.__name__ == "TrialPruned" for kind in type(error).__mro__):
            raise
        last = trial.last_value
        return Finished(outcome="pruned", value=last if last is not None and math.isfinite(last) else None)
    finally:
        reporter.send(Attributes(values={"peak_memory_mb": round(runtime.take_peak() / MB, 1)}))
    if unused := trial.unused_params():
        reporter.note(
            f"[params] sets {', '.join(unused)}, which the objective did not ask for.", warning=True
        )
    try:
        value = float(result)
    except (TypeError, ValueError):
        raise TypeError(f"the objective must return one number, not {result!r:.80}") from None
    if math.isfinite(value):
        return Finished(outcome="complete", value=value)
    return Finished(outcome="diverged", reason=f"the objective returned {value}")


def _keep_refreshing(runtime: Runtime) -> None:
    while True:
        time.sleep(0.2)
        with suppress(MemoryError):
            runtime.refresh()
