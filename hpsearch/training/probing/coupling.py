"""This module compares a whole step with a split one, to see whether a task's examples affect one another.

A few short examples are compared with their gradients. A real batch follows, forward only: a triplet or a
ranking loss may find nothing to compare among a few.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from hpsearch.devices.runtime import attempt
from hpsearch.devices.transfer import is_plain
from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Contingency
from hpsearch.protocol.jobs import Coupling
from hpsearch.tasks.task import Indices, Task
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.probing.comparison import (
    Evaluations,
    Outcome,
    ProbeLearner,
    Steps,
    changed,
    distance,
    gap,
)
from hpsearch.training.setup import Setup
from hpsearch.training.step import modules
from hpsearch.training.step.learner import Learner
from hpsearch.training.step.network import Network

FEW, MANY = 4, 64  # These are numbers of examples.
UNKNOWN = Coupling(
    cause="an unknown coupling (two examples did not fit together, to measure it)", in_training=True
)

# Each way to compare a few says how many examples, whether lean, and in what multiple of the limit. Where
# only one example fits, the last passes the limit for a moment, rather than leave the answer in doubt.
_WAYS = [(FEW, False, 1), (FEW, True, 1), (2, True, 1), (2, True, 3)]
_COUPLED = "examples that affect one another"
_SEEDS = 6  # Several are tried, since a task may couple at random, as with mixup on every other step.
_DRAWS = {"loss": "dropout masks and the like", "collate": "the draws in collate"}


def measure(setup: Setup, learner: ProbeLearner) -> Coupling:
    """Measure the coupling on as many examples as fit, with a learner that will be thrown away."""
    runtime, known, sets = setup.runtime, setup.job.findings, (setup.train, setup.validation)
    batch_size = min(setup.schedule.batch_size, len(setup.train.sizes))
    if batch_size < 2:
        return Coupling()
    _nudge(learner.model)

    found: Coupling | Exception | None = None
    while found is None:
        if known.comparisons == len(_WAYS):
            return UNKNOWN
        examples, lean, part = _WAYS[known.comparisons]
        next_way = known.model_copy(update={"comparisons": known.comparisons + 1})
        setup.reporter.send(Contingency(stage="probing", fallback=next_way))
        runtime.enforce(part)
        if lean:
            runtime.page()
        with runtime.first_use():
            found = attempt(runtime, partial(_on_a_few, learner, *sets, min(examples, batch_size), lean))
        if isinstance(error := found, Exception):
            if setup.job.config.max_micro_batch == 1:  # The task's examples may not go together at all.
                return Coupling()
            found = attempt(runtime, partial(_on_a_few, learner, *sets, batch_size, True))
            if isinstance(found, Exception):  # So the task did not fail for want of its whole batch.
                raise error
        known = known if found else next_way
    assert isinstance(found, Coupling)

    while (examples := min(known.most_compared, batch_size)) > 1:
        known = known.model_copy(update={"most_compared": examples // 2})
        setup.reporter.send(Contingency(stage="probing", fallback=known))
        runtime.enforce()
        if result := attempt(runtime, partial(_on_many, found, learner, *sets, examples)):
            return result if isinstance(result, Coupling) else found  # The task's loss may need gradients.
    return found


def _on_a_few(
    learner: ProbeLearner, train: Examples, validation: Examples, count: int, lean: bool
) -> Coupling:
    steps, indices = Steps(learner, train, lean=lean), few(learner.task, train.sizes, count)
    with steps.steadied():
        before = _fingerprints(learner.model)
        whole = steps.run(indices)
        moving = [name for name, mark in _fingerprints(learner.model).items() if mark != before.get(name)]
        if moving:
            learner.expect(Coupling(moving=moving))
            whole = steps.run(indices)
        found = _compare(steps, indices, whole)
        while steps.draws and not found.cause and steps.seed < _SEEDS:
            steps.seed += 1
            found = _compare(steps, indices, steps.run(indices))
    draws = " and ".join(words for method, words in _DRAWS.items() if method in steps.draws)
    found = found.model_copy(update={"draws": draws, "moving": moving})
    return _with_validation(found, learner, validation, few(learner.task, validation.sizes, count))


def _on_many(
    found: Coupling, learner: Learner, train: Examples, validation: Examples, count: int
) -> Coupling:
    """Compare batches of `count`. If they are small, take several, to meet a rare kind of example."""
    steps = Steps(learner, train, lean=True, gradients=False)
    with steps.steadied():
        for indices in many(train.sizes, count):
            if not found.in_training:
                news = _compare(steps, indices, steps.run(indices))
                found = found.model_copy(update=news.model_dump(exclude_defaults=True))
    for indices in many(validation.sizes, count):
        if not found.in_validation:
            found = _with_validation(found, learner, validation, indices)
    return found


def evaluation_differs(network: Network, examples: Examples, indices: Indices, *, labelled: bool) -> bool:
    """Return whether an example's result depends on the rest of its batch, or on random draws."""
    if len(indices) < 2:
        return False
    runs = Evaluations(network, examples, labelled=labelled)
    with runs.steadied():
        whole, split = runs.run(indices), runs.run(*np.array_split(indices, 2))
    return bool(runs.draws) or gap(whole, split) > runs.tolerance or runs.values_differ(whole, split)


def recomputing_is_exact(learner: Learner, train: Examples, count: int) -> bool:
    """Check that recomputing changes nothing, since a block may alter its input or state that it reads."""
    steps, indices, outcomes = Steps(learner, train, lean=True), few(learner.task, train.sizes, count), []
    with steps.steadied():
        for steps.recomputes in (False, True):
            outcomes.append(steps.run(indices))
    kept, recomputed = outcomes
    differs = gap(kept, recomputed) > steps.tolerance or steps.values_differ(kept, recomputed)
    return not differs and not changed(kept.state, recomputed.state)


@torch.no_grad()
def _nudge(model: nn.Module) -> None:
    """Move the initial weights a little, as a layer of zeros or an equal teacher would hide a coupling."""
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.mul_(1.01).add_(1e-4)


def few(task: Task, sizes: NDArray[Any], count: int, skip: int = 0) -> Indices:
    """Choose short examples, longest first. Include longer ones if any, so that unmasked padding shows."""
    rows = np.union1d(np.arange(0, len(sizes), len(sizes) // 10_000 + 1), [sizes.argmax()])
    order = np.roll(rows[np.argsort(sizes[rows], kind="stable")], -skip)
    shortest = sizes[order[0]]
    longer = order[sizes[order] >= min(1.25 * shortest, max(sizes.max(), shortest + 1))]
    longer = longer[sizes[longer] <= 2 * sizes[longer[:1]].sum()][: 0 if task.packed else count // 2]
    chosen = list(dict.fromkeys([*longer.tolist(), *order[:count].tolist()]))[:count]
    return np.array(sorted(chosen, key=lambda index: -sizes[index]), np.int64)


def many(sizes: NDArray[Any], count: int) -> list[Indices]:
    """Return batches of random examples, longest first, without rare long ones that would pad the rest."""
    drawn = np.random.default_rng(0).choice(len(sizes), min(2 * MANY, len(sizes)), replace=False)
    chosen = drawn[sizes[drawn] <= 3 * np.median(sizes[drawn])][: max(count, MANY // 2)]
    batches = [chosen[start : start + count] for start in range(0, max(len(chosen) - count + 1, 1), count)]
    return [batch[np.argsort(-sizes[batch], kind="stable")] for batch in batches]


def _compare(steps: Steps, indices: Indices, whole: Outcome) -> Coupling:
    try:
        split = steps.run(*np.array_split(indices, 2))
    except Exception as error:
        if classify(error):
            raise
        cause = f"a model that cannot take a part of its batch ({type(error).__name__})"
        return Coupling(cause=cause, in_training=True, in_validation=True, fewest=len(indices))
    state = changed(whole.state, split.state)
    if not (differs := bool(state) or gap(whole, split) > steps.tolerance) and steps.values_differ(
        whole, split
    ):
        others = few(steps.network.task, steps.examples.sizes, len(indices), skip=len(indices))
        differs = steps.values_differ(
            steps.run(others), steps.run(*np.array_split(others, 2))
        )  # Other examples rule out a ReLU that rounding has tipped.
    if not differs:
        return Coupling()
    has_norms = any(norm.training for norm in modules.batch_norms(steps.network.model))
    cause, advice = "batch norm" if has_norms else _COUPLED, _advice(steps, indices)
    return Coupling(cause=cause, in_training=True, in_buffers=bool(state), advice=advice)


def _advice(steps: Steps, indices: Indices) -> str:
    """Advise if the loss is a mean, which shows by staying the same when each example is there twice."""
    half = np.array_split(indices, 2)[0]
    once, twice = steps.run(half), steps.run(np.tile(half, 2))
    if not (once.loss and distance(once.loss, twice.loss) < 0.01):
        return ""
    task = type(steps.network.task).__name__
    return f'{task}.loss must return a sum, and how many losses were summed: use reduction="sum".'


def _with_validation(found: Coupling, learner: Learner, validation: Examples, indices: Indices) -> Coupling:
    if not evaluation_differs(learner, validation, indices, labelled=True):
        return found
    cause = found.cause or "validation that depends on how its examples are batched"
    return found.model_copy(update={"in_validation": True, "cause": cause})


@torch.no_grad()
def _fingerprints(model: nn.Module) -> dict[str, object]:
    """Fingerprint frozen parameters and large buffers, which are copied at each step only if they change."""
    fixed: dict[str, torch.Tensor] = {
        name: value for name, value in model.named_parameters() if not value.requires_grad
    }
    fixed |= {name: value for name, value in model.named_buffers() if modules.is_large(value)}
    return {
        name: (
            value._version,
            repr(value.sum().item()),
            repr(value.norm().item()) if value.is_floating_point() else None,
        )
        for name, value in fixed.items()
        if is_plain(value)
    }
