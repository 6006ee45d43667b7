"""An ensemble is one or more trained models whose outputs are averaged."""

import math
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from hpsearch.config.space import Decoded
from hpsearch.devices.precision import expect_varied_shapes, forbid_tf32
from hpsearch.devices.runtime import Runtime
from hpsearch.errors import HpsearchError, InputError
from hpsearch.inference.card import FILES
from hpsearch.inference.jobs import Infer, Member
from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Contingency
from hpsearch.protocol.jobs import Coupling, Description, MemoryFindings
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.loading import prepare_cache, seeded_datasets
from hpsearch.tasks.opening import load_task
from hpsearch.tasks.params import TrialParams, shared_by
from hpsearch.tasks.task import Task
from hpsearch.training.feeding.batches import Batches
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.probing import coupling
from hpsearch.training.saving import frozen, tensors
from hpsearch.training.step import modules
from hpsearch.training.step.batching import batcher_for, enlarged
from hpsearch.training.step.microbatch import Batching
from hpsearch.training.step.network import Network
from hpsearch.training.step.passes import EvaluationPass
from hpsearch.util.units import MB

_FIRST_MICRO_BATCH = 64  # This counts typical examples. Small ones raise it, and an OOM lowers it.
_COUPLED = Coupling(
    cause="outputs or a loss that depend on the other examples in a batch", in_validation=True
)
_SPLIT = f"Batches may be split in spite of {_COUPLED.cause}: the results may differ."


class Ensemble:
    def __init__(
        self, task: Task, members: list[Member], reporter: Reporter, runtime: Runtime, known: MemoryFindings
    ) -> None:
        self.task, self.runtime, self._reporter, self._known = task, runtime, reporter, known
        self._members = members
        reporter.send(Contingency(stage="building", subject="weights"))
        self.models = [self._model_of(member) for member in members]

    def _model_of(self, member: Member) -> nn.Module:
        device = self.runtime.torch_device
        model = self.runtime.mapping(partial(self.task.model, TrialParams(member.params, self._reporter)))
        modules.load_weights(model.eval().to(device), read_weights(member, self.runtime), device)
        if member.temperature != 1:
            model.register_forward_hook(partial(_calibrated, member.temperature))
        return model

    def batches(self, dataset: Any) -> Batches:
        return Batches(self.task, self.runtime)

    def passes(self, examples: Examples, *, labelled: bool) -> list[EvaluationPass]:
        """Return a pass over the examples for each member."""
        # The default is fp32, since a prediction should not depend on the processor.
        precision = "fp32" if self.task.study.precision == "auto" else self.task.study.precision
        top = _FIRST_MICRO_BATCH * int(np.median(examples.sizes[:10_000]))
        if np.ptp(examples.sizes):
            expect_varied_shapes(self.runtime.torch_device)
        passes, batches = [], self.batches(examples.dataset)
        for model, member in zip(self.models, self._members, strict=True):
            network = Network(model, batches, precision)
            coupled = self._is_coupled(network, examples, member, labelled)
            known = self._known.model_copy(update={"coupling": _COUPLED if coupled else None})
            batcher = batcher_for(batches, examples, member.params, coupled=coupled)
            if coupled and not batcher.whole:
                self._reporter.note(_SPLIT, warning=True)
            batcher, larger = enlarged(batches, examples, batcher, top, 1 if coupled else math.inf)
            if batcher.whole:  # Only an OOM shows that whole batches need the pager.
                larger = sys.maxsize
            batching = Batching(batcher, self._known.validation or larger, larger)
            passes.append(EvaluationPass(network, examples, batching, self._reporter, known))
        return passes

    def _is_coupled(self, network: Network, examples: Examples, member: Member, labelled: bool) -> bool:
        """Measure the coupling anew, since an exported model has no record of it."""
        batch = coupling.MANY if member.params["batch_size"] == "full" else member.params["batch_size"]
        assert isinstance(batch, int)
        samples = [coupling.few(self.task, examples.sizes, min(coupling.FEW, batch))]
        if self._known.most_compared > coupling.FEW:
            samples += coupling.many(examples.sizes, min(self._known.most_compared, batch))
            fewer = self._known.model_copy(update={"most_compared": len(samples[1]) // 2})
            self._reporter.send(Contingency(stage="probing", fallback=fewer))
        differs = partial(coupling.evaluation_differs, network, examples, labelled=labelled)
        try:
            with network.runtime.unlimited():
                is_coupled = differs(samples[0])
            return is_coupled or any(map(differs, samples[1:]))
        except Exception as error:
            if isinstance(error, HpsearchError) or classify(error) not in (None, *network.runtime.ooms):
                raise
            # The model may need whole batches. If it has another fault, the pass will meet that.
            needs_more = not classify(error) and self.task.study.max_micro_batch != 1
        network.runtime.release()
        return needs_more


def _calibrated(temperature: float, model: object, inputs: object, logits: Tensor) -> Tensor:
    return logits / temperature


def read_weights(member: Member, runtime: Runtime) -> dict[str, Any]:
    try:
        with runtime.unlimited():  # The weights are mapped from their file.
            return frozen.completed(tensors.load(member.weights), member.weights)
    except tensors.Damaged as error:
        raise InputError(f"the model's weights are missing or damaged ({error})") from None


class _WithLoaders(Ensemble):
    def batches(self, dataset: Any) -> Batches:
        from hpsearch.training.feeding.prefetch import Prefetcher  # It needs Linux, unlike `load_model`.

        return Prefetcher(self.task, self.runtime, self._reporter, [dataset], self._known.most_loaders)


def make_ready(
    task: Task, known: Description, ensemble: list[Decoded], exported: Path | None, reporter: Reporter
) -> None:
    """Set up the cache and call `datasets`, since the methods of a user's own task may rely on both."""
    if exported:
        task.cache = exported / FILES
    elif task.study.task:
        prepare_cache(task, known.sources, known.prepared)
        with shared_by(ensemble, reporter) as params:
            seeded_datasets(task, params)


def open_task(job: Infer, reporter: Reporter) -> Task:
    forbid_tf32()
    task = load_task(job, reporter)
    make_ready(task, job.description, job.ensemble, job.exported, reporter)
    return task


def start_ensemble(job: Infer, task: Task, reporter: Reporter, runtime: Runtime) -> Ensemble:
    runtime.mark_idle()
    runtime.enforce()
    # No probe has measured the peak.
    runtime.settle(peak=runtime.limit if job.findings.validation else 512 * MB)
    return _WithLoaders(task, job.members, reporter, runtime, job.findings)
