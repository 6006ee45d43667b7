"""Making a study's task, ready to use."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hpsearch.config.references import import_object
from hpsearch.config.study import StudyConfig
from hpsearch.data.cache import built_once, content_hash
from hpsearch.errors import InputError
from hpsearch.protocol.jobs import Description
from hpsearch.targets import restored_target
from hpsearch.tasks.cnn.task import SequenceClassifier
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Facts, Task


def make_task(
    study: StudyConfig,
    cache: Path,
    progress: Callable[[str, int, int], None],
    known: Description | None = None,
) -> Task:
    kind = import_object(study.task) if study.task else SequenceClassifier
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        raise InputError(
            f"{study.task} is not a subclass of hpsearch.Task; for a function, write objective ="
        )
    task: Task = kind()
    task.study, task.shared_cache, task.progress = study, cache, progress
    if known:
        target = restored_target(known.target, known.labels, known.target_facts)
        task.stored = Facts(known.labels, known.data_fingerprint, known.summary, (), known.alphabet, target)
    return task


def prepare_cache(task: Task, sources: dict[str, str]) -> None:
    """Give the task its cache folder, filled by `prepare` unless that was done before."""
    study = task.study
    inputs = [type(task).__name__, sources, study.options, study.seed, data_digest(study, task.shared_cache)]
    key = hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()[:16]
    task.cache = task.shared_cache / "tasks" / key
    built_once(task.cache, lambda _: task.prepare(), sealed=False)


def as_in_a_trial(task: Task, sources: dict[str, str], params: Mapping[str, Any]) -> tuple[Any, Any]:
    """Its datasets. Seeded by the study alone, so that a random split is the same wherever it is made."""
    prepare_cache(task, sources)
    seed_generators(task.study.seed)
    return task.datasets(params)


def data_digest(study: StudyConfig, cache: Path) -> str:
    """Of the content of the [data] files and folders."""
    digest = hashlib.sha256()
    for key, root in (study.data.files() if study.data else {}).items():
        for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
            if path.is_file():
                digest.update(f"{key} {path.relative_to(root)} {content_hash(path, cache)}".encode())
    return digest.hexdigest()[:16]


def data_fingerprint(task: Task) -> str:
    return task.facts().fingerprint or data_digest(task.study, task.shared_cache)
