"""A rehearsal briefly does all that a trial does, to find a task's mistakes before a search meets them."""

import math
import time

from hpsearch.config.study import StudyConfig
from hpsearch.devices.runtime import Runtime
from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import Finished
from hpsearch.protocol.jobs import Coupling
from hpsearch.protocol.reporter import Reporter
from hpsearch.scoring.validation import score
from hpsearch.training.feeding.batches import Batches
from hpsearch.training.jobs import Rehearse
from hpsearch.training.notices import unread_parameters, unused_parameters
from hpsearch.training.plan import Plan
from hpsearch.training.probing.probe import probe
from hpsearch.training.rates import Rates
from hpsearch.training.saving import tensors
from hpsearch.training.setup import Setup
from hpsearch.training.step.learner import Diverged
from hpsearch.training.step.passes import EvaluationPass
from hpsearch.util.units import format_duration

_STEPS = 3

Check = tuple[bool, str]


def rehearse(job: Rehearse, reporter: Reporter, runtime: Runtime) -> Finished:
    setup = Setup(job, reporter, runtime)
    plan = probe(setup)
    try:
        checks = [
            *_train_and_reload(job, setup, plan),
            _splitting(plan.coupling, job.config),
            _reading(setup),
        ]
    except Diverged as error:
        checks = [(False, f"Training diverged: {error}.")]
    largest = {"micro_batch": max(plan.largest.examples, 1), "micro_batch_positions": plan.largest.positions}
    return Finished(
        outcome="complete",
        result=largest
        | {"precision": plan.precision, "coupling": plan.coupling.cause or None, "checks": checks},
    )


def _train_and_reload(job: Rehearse, setup: Setup, plan: Plan) -> list[Check]:
    batches = Batches(setup.task, setup.runtime)
    learner, schedule, metric = plan.learner(setup, batches), setup.schedule, job.description.metric
    training, validation = plan.passes(setup, learner)
    rates = Rates(setup, learner.optimizer)
    steps, seconds = min(_STEPS, schedule.steps), math.inf
    for step in range(steps):
        began = time.monotonic()
        training.gradient(*setup.examples(step))
        unused = unused_parameters(learner.model)
        rates.before_update(step)
        learner.update(step)
        rates.after_update()
        seconds = min(seconds, time.monotonic() - began)
    with learner.for_use():
        metrics, _ = score(validation, metric)
    before = _loss_of_a_few(validation)

    path = TrialFolder(job.folder).model
    tensors.save(learner.state_dict(), path)
    del learner, rates, training, validation
    setup.runtime.release()
    learner = plan.learner(setup, batches)
    with setup.runtime.unlimited():
        state = tensors.load(path)
    learner.load_state_dict(state)
    after = _loss_of_a_few(plan.passes(setup, learner)[1])
    same = math.isclose(before, after, rel_tol=1e-5 if plan.precision == "fp32" else 1e-2)
    lost = f"Reloading changes the loss from {before:.6g} to {after:.6g}: some state is not in state_dict."
    scores = ", ".join(
        f"{name} {metrics.get(name, math.nan):.4g}" for name in dict.fromkeys(["loss", metric])
    )
    return [
        (
            True,
            f"Took {steps} steps; at this pace training takes {format_duration(seconds * schedule.steps)}.",
        ),
        (not unused, unused or "Every trainable parameter gets a gradient."),
        (math.isfinite(metrics["loss"]), f"Validation gives {scores}."),
        (same, "A reloaded checkpoint gives the same loss." if same else lost),
    ]


def _loss_of_a_few(evaluation: EvaluationPass) -> float:
    return sum(float(loss.sum) for _, loss in evaluation.run(slice(0, 64)) if loss.weight)


def _reading(setup: Setup) -> Check:
    unread = unread_parameters(setup)
    return not unread, unread or "Every searched parameter is read."


def _splitting(coupling: Coupling, study: StudyConfig) -> Check:
    if not (cause := coupling.cause or coupling.draws):
        return True, "A split gradient equals the whole one."
    remedy = "are split, and the trial is marked" if study.split_steps == "always" else "are paged"
    found = f"A split gradient differs from the whole one, through {cause}."
    return not coupling.cause, f"{found} Batches that do not fit {remedy}. {coupling.advice}".rstrip()
