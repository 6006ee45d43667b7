"""One or more trained models whose outputs are averaged."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from hpsearch.errors import HpsearchError, InputError
from hpsearch.inference.card import FILES
from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Risk
from hpsearch.protocol.jobs import Coupling, Infer, Knowledge, Member
from hpsearch.tasks.loading import as_in_a_trial
from hpsearch.tasks.task import Task
from hpsearch.training import coupling, frozen, modules, tensors
from hpsearch.training.batches import Batches
from hpsearch.training.examples import Examples
from hpsearch.training.microbatch import Budget
from hpsearch.training.network import Network, expect_varied_shapes, forbid_tf32
from hpsearch.training.passes import EvaluationPass, cutter_for, enlarged
from hpsearch.training.reporter import Reporter, TrialParams
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import load_task, require_the_same_data
from hpsearch.util.units import MB

_FIRST_MICRO_BATCH = 64  # typical examples, or a multiple if they are small; an OOM makes it smaller
_COUPLED = Coupling(
    cause="outputs or a loss that depend on the other examples in a batch", in_validation=True
)
_SPLIT = f"Batches may be split in spite of {_COUPLED.cause}: the results may differ."


class Ensemble:
    def __init__(
        self, task: Task, members: list[Member], reporter: Reporter, runtime: Runtime, known: Knowledge
    ) -> None:
        self.task, self._reporter, self._known = task, reporter, known
        self._members = members
        self.batches_of: Callable[[Any], Batches] = lambda dataset: Batches(task, runtime)
        # Unless the study insists, in fp32: a prediction should not depend on the processor.
        precision = "fp32" if task.study.precision == "auto" else task.study.precision
        reporter.send(Risk(stage="building", subject="weights"))
        self.networks = []
        for member in members:
            model = runtime.mapping(partial(task.model, TrialParams(member.params, reporter)))
            network = Network(task, model.eval(), runtime, precision)
            modules.load_weights(model, read_weights(member, runtime), network.device)
            if member.temperature != 1:
                model.register_forward_hook(partial(_calibrated, member.temperature))
            self.networks.append(network)

    def passes(self, examples: Examples, *, labelled: bool) -> list[EvaluationPass]:
        """One for each member."""
        top = _FIRST_MICRO_BATCH * int(np.median(examples.sizes[:10_000]))
        if np.ptp(examples.sizes):
            expect_varied_shapes(self.networks[0].device)
        passes, batches = [], self.batches_of(examples.dataset)
        for network, member in zip(self.networks, self._members, strict=True):
            coupled = self._is_coupled(network, examples, member, labelled)
            known = self._known.model_copy(update={"coupling": _COUPLED if coupled else None})
            cutter = cutter_for(network, examples, member.params, coupled=coupled)
            if coupled and not cutter.whole:
                self._reporter.note(_SPLIT, warning=True)
            cutter, larger = enlarged(network, examples, cutter, top, 1 if coupled else math.inf)
            if cutter.whole:  # Only an OOM shows that its batches need the pager.
                larger = sys.maxsize
            budget = Budget(self._known.validation or larger, larger, self._known.regrow_after)
            network.batches = batches
            passes.append(EvaluationPass(network, self._reporter, cutter, budget, known))
        return passes

    def _is_coupled(self, network: Network, examples: Examples, member: Member, labelled: bool) -> bool:
        """Measured anew, since an export has no record of it."""
        batch = coupling.MANY if member.params["batch_size"] == "full" else member.params["batch_size"]
        assert isinstance(batch, int)
        samples = [coupling.few(self.task, examples.sizes, min(coupling.FEW, batch))]
        if self._known.most_compared > coupling.FEW:
            samples += coupling.many(examples.sizes, min(self._known.most_compared, batch))
            fewer = self._known.model_copy(update={"most_compared": len(samples[1]) // 2})
            self._reporter.send(Risk(stage="probing", fallback=fewer))
        differs = partial(coupling.evaluation_differs, network, examples, labelled=labelled)
        try:
            with network.runtime.unlimited():
                is_coupled = differs(samples[0])
            return is_coupled or any(map(differs, samples[1:]))
        except Exception as error:
            if isinstance(error, HpsearchError) or classify(error) not in (None, *network.runtime.ooms):
                raise
            # It may need whole batches. If it has another fault, the pass will meet that.
            needs_more = not classify(error) and self.task.study.max_micro_batch != 1
        network.runtime.release()
        return needs_more


def _calibrated(temperature: float, model: object, inputs: object, logits: Tensor) -> Tensor:
    return logits / temperature


def read_weights(member: Member, runtime: Runtime) -> dict[str, Any]:
    try:
        with runtime.unlimited():  # they are mapped
            return frozen.completed(tensors.load(member.weights), member.weights)
    except tensors.Damaged as error:
        raise InputError(f"the model's weights are missing or damaged ({error})") from None


def open_task(job: Infer, reporter: Reporter) -> Task:
    forbid_tf32()
    task = load_task(job, reporter)
    if job.exported:
        task.cache = job.exported / FILES
    elif job.config.task:  # its other methods may rely on what that did
        as_in_a_trial(task, job.description, params := TrialParams(job.params, reporter))
        require_the_same_data(params, [member.params for member in job.members])
    return task


def start_ensemble(job: Infer, task: Task, reporter: Reporter, runtime: Runtime) -> Ensemble:
    from hpsearch.training.prefetch import Prefetcher  # which needs Linux, as `load_model` must not

    runtime.mark_idle()
    runtime.enforce()
    runtime.settle(peak=runtime.limit if job.knowledge.validation else 512 * MB)  # a guess: there is no probe
    ensemble = Ensemble(task, job.members, reporter, runtime, job.knowledge)
    ensemble.batches_of = lambda dataset: Prefetcher(
        task, runtime, reporter, [dataset], job.knowledge.most_loaders
    )
    return ensemble
