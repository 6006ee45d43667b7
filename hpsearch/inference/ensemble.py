"""One or more trained models whose outputs are averaged."""

from collections.abc import Iterator

import numpy as np
import torch

from hpsearch.errors import InputError
from hpsearch.inference.card import FILES
from hpsearch.protocol.events import Risk
from hpsearch.protocol.jobs import Infer, Knowledge, Member
from hpsearch.tasks.loading import as_in_a_trial
from hpsearch.tasks.task import Loss, Task
from hpsearch.training import tensors
from hpsearch.training.learner import Network, forbid_tf32
from hpsearch.training.microbatch import Budget
from hpsearch.training.passes import EvaluationPass
from hpsearch.training.reporter import Reporter, TrialParams
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import Examples, load_task
from hpsearch.training.validation import pool_windows
from hpsearch.util.units import MB

_FIRST_MICRO_BATCH = 64  # typical examples; an OOM makes it smaller


class Ensemble:
    def __init__(
        self, task: Task, members: list[Member], reporter: Reporter, runtime: Runtime, known: Knowledge
    ) -> None:
        self.task, self._reporter, self._known = task, reporter, known
        self._budget: Budget | None = None
        # Unless the study insists, in fp32: a prediction should not depend on the processor.
        precision = "fp32" if task.study.precision == "auto" else task.study.precision
        reporter.send(Risk(stage="building"))
        self.networks = []
        for member in members:
            model = task.model(TrialParams(member.params, reporter))
            try:
                model.load_state_dict(tensors.load(member.weights))
            except tensors.Damaged as error:
                raise InputError(f"the model's weights are missing or damaged ({error})") from None
            self.networks.append(Network(task, model.eval(), runtime, precision))

    def each(self, examples: Examples, span: slice, *, labelled: bool) -> Iterator[Loss]:
        """Each member's result for these examples, with windows pooled into records."""
        if self._budget is None:
            top = _FIRST_MICRO_BATCH * int(np.median(examples.sizes[:10_000]))
            self._budget = Budget(self._known.validation or top, top, self._known.regrow_after)
        records = self.task.records(examples.dataset)
        for network in self.networks:
            cutter = EvaluationPass.cutter_for(network, self.task.study.max_micro_batch)
            evaluation = EvaluationPass(network, self._reporter, cutter, self._budget, self._known)
            result = evaluation.run(examples, span, labelled=labelled)
            yield pool_windows(result, None if records is None else np.asarray(records)[span])


def average(results: list[Loss]) -> Loss:
    outputs = [result.outputs for result in results if result.outputs is not None]
    mean = torch.stack(outputs).mean(0) if len(outputs) > 1 else results[0].outputs
    return results[0]._replace(sum=torch.stack([result.sum for result in results]).mean(), outputs=mean)


def open_task(job: Infer, reporter: Reporter) -> Task:
    forbid_tf32()
    task = load_task(job, reporter)
    if job.exported:
        task.cache = job.exported / FILES
    elif job.config.task:  # its other methods may rely on what that did
        as_in_a_trial(task, job.description.sources, TrialParams(job.params, reporter))
    return task


def start_ensemble(job: Infer, task: Task, reporter: Reporter, runtime: Runtime) -> Ensemble:
    runtime.mark_idle()
    runtime.enforce()
    runtime.settle(peak=runtime.limit if job.knowledge.validation else 512 * MB)  # a guess: there is no probe
    return Ensemble(task, job.members, reporter, runtime, job.knowledge)
