"""This module tells the worker, which never imports a task, what it needs to know of one."""

import math
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from hpsearch.config.references import PICKLED, Header, file_of, import_guarded, import_object
from hpsearch.config.space import OPTIONAL_TRAINING, STEPS, TRAINING, Parameter, closest, resolve
from hpsearch.config.study import Direction
from hpsearch.errors import InputError, nearest
from hpsearch.inference.needs import Needs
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

_VALIDATIONS = 10  # Without `validate_every`, the longest trial in steps has this many.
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
    space = task.space()
    parameters |= {name: _parameter(name, default) for name, default in space.items()}
    if validate_every := _steps_between_validations(task, space):
        parameters["steps"] = _parameter("steps", space.get("steps", 1), STEPS)
        if not (study.task and "epochs" in space):
            del parameters["epochs"]
    facts = task.facts()
    target = facts.target or fitted_to_sample(target_of(task), task, parameters)
    _refuse_unknown_metric(task, target.directions, f" for {target.summary()}" if facts.target else "")
    metric = _stated_metric(task) or ("accuracy" if defines(task, "metrics") else target.default_metric)
    description = Description(
        parameters=parameters,
        size_parameters=list(task.size_parameters),
        training_parameters=["steps" if validate_every and name == "epochs" else name for name in TRAINING],
        validate_every=validate_every,
        metric=metric,
        direction=_direction(task, metric),
        examples_per_epoch=None if validate_every else task.examples_per_epoch(),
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
        if (file := file_of(reference)) and file.suffix == PICKLED:
            if reference != job.config.code:
                continue  # A sampler or a pruner that was handed over stays in the worker.
            before -= {name.partition(".")[0] for name in Header.read(file).modules}
        import_guarded(reference)
    changed = os.environ.items() - environment.items()
    return before, {name: value for name, value in sorted(changed) if _READ_AT_THE_START.fullmatch(name)}


def _steps_between_validations(task: Task, space: Mapping[str, Any]) -> int | None:
    """Return None unless the task is counted in steps. Its own code may mean something else by that name."""
    study, kind = task.study, type(task)
    if (steps := study.params.get("steps", space.get("steps"))) is None:
        if study.validate_every:
            raise InputError(
                "validate_every needs the parameter steps; with epochs, set validations_per_epoch"
            )
        return None
    if (
        "steps" in space
        and not study.validate_every
        and "steps" in Needs(kind, set(dir(kind)) - {"space"}).texts
    ):
        return None
    if "epochs" in study.params or study.examples_per_epoch or study.validations_per_epoch > 1:
        raise InputError("a task with steps has no epochs, examples_per_epoch or validations_per_epoch")
    space = resolve({"steps": STEPS}, {"steps": getattr(steps, "default", steps)})
    return study.validate_every or math.ceil(int(closest(space["steps"], sys.maxsize) or 1) / _VALIDATIONS)


def _parameter(name: str, default: object, known: Parameter | None = None) -> Parameter:
    """A task's default for a training parameter keeps that parameter's type and limits."""
    if (known := known or (TRAINING | OPTIONAL_TRAINING).get(name)) and not isinstance(default, Parameter):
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
