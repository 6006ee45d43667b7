"""A refit trains a trial's parameters again, on the training and validation sets together."""

from hpsearch.devices.runtime import Runtime
from hpsearch.protocol.events import Finished, Verdict
from hpsearch.protocol.reporter import Reporter
from hpsearch.training.jobs import Refit
from hpsearch.training.loop import Outcome, Training
from hpsearch.training.probing.probe import probe
from hpsearch.training.setup import Setup


def refit(job: Refit, reporter: Reporter, runtime: Runtime) -> Finished:
    setup = Setup(job, reporter, runtime, ensemble=job.ensemble, is_refit=True)
    return _Refitting(setup, probe(setup)).run()


class _Refitting(Training):
    job: Refit

    def validate(self) -> Verdict:
        """Replay the trial's points to the hooks and the scheduler, as a refit has no validation set."""
        number = self.state.record.validations + 1
        with self.in_use():
            self.state.end_validation(self.state.hooks.validated(number, self.job.points.get(number, {})))
        return Verdict.CONTINUE

    def finished(self, outcome: Outcome) -> Finished:
        record = self.state.record
        examples, steps = record.examples if self.setup.stream else len(self.setup.train.sizes), record.step
        self.reporter.note(f"Trained on {examples:,} examples, in {steps:,} steps.")
        with self.in_use():
            self.save_best(0)
        return Finished(outcome=outcome, model=self.checkpoints.best(0))
