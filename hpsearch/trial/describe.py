"""Telling the worker, which never imports a task, what it needs to know of one."""

import sys

from hpsearch.config.references import import_guarded, import_object
from hpsearch.config.space import OPTIONAL_TRAINING, TRAINING, Parameter
from hpsearch.config.study import Direction
from hpsearch.errors import InputError, nearest
from hpsearch.protocol.events import Described
from hpsearch.protocol.jobs import DescribeObjective, DescribeTask, Description, Job, goal_fields
from hpsearch.tasks import user_code
from hpsearch.tasks.loading import data_digest, data_fingerprint, make_task, prepare_cache
from hpsearch.tasks.metrics import DIRECTIONS
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Task
from hpsearch.training.reporter import Reporter


def describe_task(job: DescribeTask, reporter: Reporter) -> Described:
    before = _import_user_code(job)
    study = job.config
    task = make_task(study, job.cache, reporter.reading)
    # A study for Slurm's GPUs is created on a login node, which has none.
    task.device = job.device.model_copy(update={"kind": "cuda"} if study.slurm.gpu_count else {})
    digests = user_code.study_digests(study)
    metric = next(iter(study.metrics), task.metric)
    direction = _direction(task, metric)
    prepare_cache(task, digests)
    parameters = TRAINING | {name: known for name, known in OPTIONAL_TRAINING.items() if name in study.params}
    parameters |= {name: _parameter(name, default) for name, default in task.space().items()}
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
    if study.objective and (not callable(found := import_object(study.objective)) or isinstance(found, type)):
        raise InputError(f"{study.objective} is not a function; for a Task, write task =")
    description = Description(
        parameters={name: Parameter.of(setting) for name, setting in study.params.items()},
        size_parameters=[],
        **goal_fields(study.metrics, study.directions),
        data_fingerprint=data_digest(study, job.cache),
        sources=user_code.study_digests(study),
        packages=user_code.package_versions(before),
    )
    return Described(description=description)


def _import_user_code(job: Job) -> set[str]:
    """Returns the modules that were there before."""
    before = set(sys.modules)
    seed_generators(job.config.seed)
    for reference in job.config.references.values():
        import_guarded(reference)
    return before


def _parameter(name: str, default: object) -> Parameter:
    """A task's default for a training parameter keeps that parameter's type and limits."""
    if (known := (TRAINING | OPTIONAL_TRAINING).get(name)) and not isinstance(default, Parameter):
        return known.model_copy(update={"default": default, "first": None})
    return Parameter.of(default)


def _direction(task: Task, metric: str) -> Direction:
    own = task.direction if metric == task.metric else None
    if metric in DIRECTIONS:
        if task.study.direction not in (None, DIRECTIONS[metric]):
            raise InputError(f"direction: {metric} is always to {DIRECTIONS[metric]}; leave the key out")
        return DIRECTIONS[metric]
    if type(task).metrics is Task.metrics:
        raise InputError(f"metric: unknown metric {metric!r}; {nearest(metric, DIRECTIONS)}")
    if direction := next(iter(task.study.directions), own):
        return direction
    raise InputError(f'metric {metric!r} needs direction = "maximize" or "minimize"')
