"""The probe decides how a trial trains in this process, and nothing changes that afterwards."""

from dataclasses import dataclass

from hpsearch.config.study import Precision
from hpsearch.protocol.jobs import Coupling, MemoryFindings
from hpsearch.training.feeding.batches import Batches
from hpsearch.training.setup import Setup
from hpsearch.training.step.learner import Learner
from hpsearch.training.step.microbatch import Batching, MicroBatchShape
from hpsearch.training.step.passes import EvaluationPass, TrainingPass


@dataclass(frozen=True)
class Plan:
    precision: Precision
    coupling: Coupling
    findings: MemoryFindings
    training: Batching
    validation: Batching
    recomputes: bool  # A lean micro-batch recomputes the task's blocks.
    largest: MicroBatchShape  # This is the worst micro-batch within the budget.

    def learner(self, setup: Setup, batches: Batches) -> Learner:
        return setup.learner(Learner, batches, self.precision, self.coupling)

    def passes(self, setup: Setup, learner: Learner) -> tuple[TrainingPass, EvaluationPass]:
        reporter, findings = setup.reporter, self.findings
        return (
            TrainingPass(learner, setup.train, self.training, reporter, findings, recomputes=self.recomputes),
            EvaluationPass(learner, setup.validation, self.validation, reporter, findings),
        )
