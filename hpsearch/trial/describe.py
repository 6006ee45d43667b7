"""This module tells the worker, which never imports a task, what it needs to know of one."""

import os
import re
import sys
from collections.abc import Iterable

from hpsearch.config.references import import_guarded, import_object
from hpsearch.config.space import OPTIONAL_TRAINING, TRAINING, Parameter
from hpsearch.config.study import Direction
from hpsearch.errors import InputError, nearest
from hpsearch.protocol.events import Described
from hpsearch.protocol.jobs import DescribeObjective, DescribeTask, Description, Job, goal_fields
from hpsearch.protocol.reporter import Reporter
from hpsearch.targets.choosing import KINDS, direction_of
from hpsearch.targets.classes import Classes
from hpsearch.tasks import user_code
from hpsearch.tasks.loading import choose_cache, data_digest, data_fingerprint, make_task
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.target_fitting import fitted_to_sample
from hpsearch.tasks.task import Task, defines, target_of

_READ_AT_THE_START = re.compile(
    r"(PYTORCH|TORCH_CUDNN|CUBLAS|CUBLASLT|CUDNN|NVIDIA_TF32|CUDA(?!_VISIBLE|_DEVICE_ORDER))_\w+"
)


def describe_task(job: DescribeTask, reporter: Reporter) -> Described:
    before, environment = _import_user_code(job)
    study = job.config
    task = make_task(study, job.cache, reporter.reading)
    # A study for Slurm's GPUs is created on a login node, which has none.
    task.device = job.device.model_copy(update={"kind": "cuda"} if study.slurm.gpu_count else {})
    digests = user_code.study_digests(study, job.sources)
    of_any_kind = [metric for kind in KINDS.values() for metric in kind.directions]
    _refuse_unknown_metric(task, of_any_kind)  # This comes before the data is read.
    prepared = choose_cache(task, digests, job.prepared)
    parameters = TRAINING | {name: known for name, known in OPTIONAL_TRAINING.items() if name in study.params}
    parameters |= {name: _parameter(name, default) for name, default in task.space().items()}
    facts = task.facts()
    target = facts.target or fitted_to_sample(target_of(task), task, parameters)
    _refuse_unknown_metric(task, target.directions, f" for {target.summary()}" if facts.target else "")
    metric = _stated_metric(task) or ("accuracy" if defines(task, "metrics") else target.default_metric)
    description = Description(
        parameters=parameters,
        size_parameters=list(task.size_parameters),
        training_parameters=list(TRAINING),
        metric=metric,
        direction=_direction(task, metric),
        examples_per_epoch=task.examples_per_epoch(),
        labels=list(facts.labels or target.labels),
        target=target.kind,
        target_facts=target.learned(),
        alphabet=facts.alphabet,
        flanks=facts.flanks,
        data_fingerprint=data_fingerprint(task),
        sources=digests,
        environment=environment,
        contents=user_code.content_digests(study),
        prepared=prepared,
        packages=user_code.package_versions(before if study.task else set(sys.modules)),
        summary=facts.summary,
        warnings=list(facts.warnings),
    )
    return Described(description=description)


def describe_objective(job: DescribeObjective, reporter: Reporter) -> Described:
    before, environment = _import_user_code(job)
    study = job.config
    if study.objective and (not callable(found := import_object(study.objective)) or isinstance(found, type)):
        raise InputError(f"{study.objective} is not a function; for a Task, write task =")
    description = Description(
        parameters={name: Parameter.of(setting) for name, setting in study.params.items()},
        size_parameters=[],
        **goal_fields(study.metrics, study.directions),
        data_fingerprint=data_digest(study, job.cache),
        sources=user_code.study_digests(study, job.sources),
        environment=environment,
        contents=user_code.content_digests(study),
        packages=user_code.package_versions(before),
    )
    return Described(description=description)


def _import_user_code(job: Job) -> tuple[set[str], dict[str, str]]:
    """Return the modules that were there before, and the CUDA variables that the user's code has set."""
    before, environment = set(sys.modules), dict(os.environ)
    seed_generators(job.config.seed)
    for reference in job.config.references.values():
        import_guarded(reference)
    changed = os.environ.items() - environment.items()
    return before, {name: value for name, value in sorted(changed) if _READ_AT_THE_START.fullmatch(name)}


def _parameter(name: str, default: object) -> Parameter:
    """A task's default for a training parameter keeps that parameter's type and limits."""
    if (known := (TRAINING | OPTIONAL_TRAINING).get(name)) and not isinstance(default, Parameter):
        return known.model_copy(update={"default": default, "first": None})
    return Parameter.of(default)


def _stated_metric(task: Task) -> str | None:
    return next(iter(task.study.metrics), None if task.metric == Task.metric else task.metric)


def _refuse_unknown_metric(task: Task, known: Iterable[str], where: str = "") -> None:
    names = {"loss", *known}
    if (metric := _stated_metric(task)) and metric not in names and not defines(task, "metrics"):
        advice = f"choose from {', '.join(sorted(names))}" if direction_of(metric) else nearest(metric, names)
        raise InputError(f"metric: unknown metric {metric!r}{where}; {advice}")


def _direction(task: Task, metric: str) -> Direction:
    stated = next(iter(task.study.directions), task.direction if metric == task.metric else None)
    # A task's own metric may have the name of one that we have for another kind of target.
    is_its_own = defines(task, "metrics") and metric not in ("loss", *Classes.directions)
    if (usual := direction_of(metric)) and not (is_its_own and stated):
        if task.study.direction not in (None, usual):
            raise InputError(f"direction: {metric} is always to {usual}; leave the key out")
        return usual
    if stated:
        return stated
    raise InputError(f'metric {metric!r} needs direction = "maximize" or "minimize"')
