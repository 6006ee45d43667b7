"""A short run through all that a trial does, to find a task's mistakes before a search meets them."""

import math
import time
from dataclasses import replace

import torch
from torch import Tensor

from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import Finished
from hpsearch.protocol.jobs import Rehearse
from hpsearch.training import tensors
from hpsearch.training.learner import Diverged, Learner, forbid_tf32
from hpsearch.training.microbatch import longest_first
from hpsearch.training.modules import unused_parameters
from hpsearch.training.probe import Plan, probe
from hpsearch.training.reporter import Reporter
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import Setup
from hpsearch.training.validation import score
from hpsearch.util.units import format_duration

_STEPS = 3
_SPLIT_TOLERANCE = 1e-3  # relative, in fp32, where rounding may tip a ReLU

Check = tuple[bool, str]


def rehearse(job: Rehearse, reporter: Reporter, runtime: Runtime) -> Finished:
    setup = Setup(job, reporter, runtime)
    plan = probe(setup)
    try:
        checks = [*_train_and_reload(job, setup, plan), _compare_split(setup, plan)]
    except Diverged as error:
        checks = [(False, f"Training diverged: {error}.")]
    largest = {"micro_batch": max(plan.largest.examples, 1), "micro_batch_positions": plan.largest.positions}
    return Finished(outcome="complete", result=largest | {"precision": setup.precision, "checks": checks})


def _train_and_reload(job: Rehearse, setup: Setup, plan: Plan) -> list[Check]:
    learner, schedule, metric = setup.learner(), setup.schedule, job.description.metric
    training, validation = plan.passes(setup, learner)
    steps, seconds = min(_STEPS, schedule.steps), math.inf
    for step in range(steps):
        began = time.monotonic()
        training.gradient(setup.train, *schedule.examples(step))
        unused = unused_parameters(learner.model)
        learner.update(schedule.rate(step))
        seconds = min(seconds, time.monotonic() - began)
    metrics, _ = score(validation, setup.validation, metric)
    few = slice(0, 64)
    before = float(validation.run(setup.validation, few).sum)

    path = TrialFolder(job.folder).model
    tensors.save(learner.state(), path)
    del learner, training, validation
    setup.runtime.release()
    learner = setup.learner()
    learner.restore(tensors.load(path))
    after = float(plan.passes(setup, learner)[1].run(setup.validation, few).sum)
    same = math.isclose(before, after, rel_tol=1e-5 if setup.precision == "fp32" else 1e-2)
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


def _compare_split(setup: Setup, plan: Plan) -> Check:
    """A few examples' gradient, all at once and one at a time."""
    setup.runtime.release()
    setup.runtime.lift()  # the comparison holds a second gradient, on the host
    forbid_tf32()
    indices, seeds = (values[:8] for values in setup.schedule.examples(0))
    order = longest_first(setup.train.sizes[indices])
    indices, seeds = indices[order], seeds[order]
    budget = plan.known.fits if setup.precision == "fp32" else plan.known.fits // 2
    count = replace(plan.cutter, padding_slack=math.inf).first(setup.train.sizes[indices], budget).examples
    if count < 2:
        return (
            True,
            "Only one example is in a micro-batch, so a split gradient was not compared with a whole one.",
        )
    setup.params["max_grad_norm"] = 0  # clipping would hide a wrong scale
    learner = Learner(setup.task, setup.params, setup.runtime, "fp32", setup.seed, setup.train.dataset)

    def gradient(size: int) -> Tensor:
        for start in range(0, count, size):
            part = slice(start, start + size)
            learner.accumulate(setup.train.dataset, indices[part], seeds[part], count, recompute=False)
        learner.finish_gradient(count)
        flat = [p.grad.flatten().cpu() for p in learner.model.parameters() if p.grad is not None]
        learner.abandon_step()
        return torch.cat(flat)

    whole, split = gradient(count), gradient(1)
    difference = float((whole - split).norm() / whole.norm().clamp(min=1e-30))
    if difference < _SPLIT_TOLERANCE:
        return True, f"A split gradient equals the whole one (they differ by {difference:.0e})."
    causes = " and ".join(plan.differences) or "perhaps a loss that is a mean, or padding that is not masked"
    return False, f"A split gradient differs from the whole one by {difference:.2%}, through {causes}."
