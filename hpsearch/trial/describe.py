"""Telling the worker, which never imports a task, what it needs to know of one."""

import sys

from hpsearch.config.space import TRAINING, Parameter
from hpsearch.config.study import Direction
from hpsearch.errors import InputError, nearest
from hpsearch.protocol.events import Described
from hpsearch.protocol.jobs import DescribeObjective, DescribeTask, Description, Job
from hpsearch.tasks import user_code
from hpsearch.tasks.loading import data_digest, data_fingerprint, make_task, prepare_cache
from hpsearch.tasks.metrics import DIRECTIONS
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Task
from hpsearch.tasks.user_code import import_guarded, import_object
from hpsearch.training.reporter import Reporter


def describe_task(job: DescribeTask, reporter: Reporter) -> Described:
    before = _import_user_code(job)
    study = job.config
    task = make_task(study, job.cache, reporter.reading)
    # A study for Slurm's GPUs is created on a login node, which has none.
    task.device = job.device.model_copy(update={"kind": "cuda"} if study.slurm.gpu_count else {})
    digests = user_code.digests(study.task) if study.task else {}
    metric = study.metric or task.metric
    direction = _direction(task, metric)
    prepare_cache(task, digests)
    parameters = TRAINING | {name: _parameter(name, default) for name, default in task.space().items()}
    facts = task.facts()
    description = Description(
        parameters=parameters,
        size_parameters=list(task.size_parameters),
        training_parameters=list(TRAINING),
        metric=metric,
        direction=direction,
        examples_per_epoch=task.examples_per_epoch(),
        labels=list(facts.labels),
        alphabet=facts.alphabet,
        data_fingerprint=data_fingerprint(task),
        sources=digests,
        packages=user_code.package_versions(before if study.task else set(sys.modules)),
        summary=facts.summary,
        warnings=list(facts.warnings),
    )
    return Described(description=description)


def describe_objective(job: DescribeObjective, reporter: Reporter) -> Described:
    before = _import_user_code(job)
    study = job.config
    assert study.objective and study.direction
    if not callable(function := import_object(study.objective)) or isinstance(function, type):
        raise InputError(f"{study.objective} is not a function; for a Task, write task =")
    description = Description(
        parameters={name: Parameter.of(setting) for name, setting in study.params.items()},
        size_parameters=[],
        metric=study.metric or "value",
        direction=study.direction,
        data_fingerprint=data_digest(study, job.cache),
        sources=user_code.digests(study.objective),
        packages=user_code.package_versions(before),
    )
    return Described(description=description)


def _import_user_code(job: Job) -> set[str]:
    """Returns the modules that were there before."""
    before = set(sys.modules)
    seed_generators(job.config.seed)
    if job.config.code:
        import_guarded(job.config.code)
    return before


def _parameter(name: str, default: object) -> Parameter:
    """A task's default for a training parameter keeps that parameter's type and limits."""
    if name in TRAINING and not isinstance(default, Parameter):
        return TRAINING[name].model_copy(update={"default": default, "first": None})
    return Parameter.of(default)


def _direction(task: Task, metric: str) -> Direction:
    own = task.direction if metric == task.metric else None
    if metric in DIRECTIONS:
        if task.study.direction not in (None, DIRECTIONS[metric]):
            raise InputError(f"direction: {metric} is always to {DIRECTIONS[metric]}; leave the key out")
        return DIRECTIONS[metric]
    if type(task).metrics is Task.metrics:
        raise InputError(f"metric: unknown metric {metric!r}; {nearest(metric, DIRECTIONS)}")
    if direction := task.study.direction or own:
        return direction
    raise InputError(f'metric {metric!r} needs direction = "maximize" or "minimize"')
