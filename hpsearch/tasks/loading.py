"""This module makes a study's task, ready to use."""

import hashlib
import json
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hpsearch.config.references import import_object
from hpsearch.config.study import StudyConfig
from hpsearch.data.cache import built_once, content_hash
from hpsearch.errors import InputError
from hpsearch.protocol.jobs import Description
from hpsearch.targets.choosing import restored_target
from hpsearch.tasks.cnn.task import SequenceClassifier
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Facts, Task, defines
from hpsearch.tasks.user_code import content_digests
from hpsearch.util import ledger
from hpsearch.util.files import locked
from hpsearch.util.ledger import Ledger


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
        task.stored = Facts(
            known.labels, known.data_fingerprint, known.summary, (), known.alphabet, target, known.flanks
        )
    return task


def choose_cache(task: Task, sources: dict[str, str], stored: str | None) -> str:
    """Prepare a cache, unless one matches today's files or is the `stored` study's. Return its name."""
    key, caches = _cache_key(task, sources), task.shared_cache / "tasks"
    if stored is not None and (stored or key).startswith(key):
        prepare_cache(task, sources, stored)
        return stored
    if not defines(task, "prepare"):
        prepare_cache(task, sources, "")
        return ""
    key += f"-{ledger.digest_of(task.study.named_paths(task.shared_cache.parent))}"
    caches.mkdir(parents=True, exist_ok=True)
    with locked(caches / f"{key}.choosing"):
        made = (done.stem for done in caches.glob(f"{key}-*.done"))
        usable = (name for name in made if not ledger_of_cache(task, name).changed())
        name = next(usable, f"{key}-{uuid.uuid4().hex[:8]}")
        ledger_of_cache(task, name).watch()
        prepare_cache(task, sources, name)
    return name


def ledger_of_cache(task: Task, name: str) -> Ledger:
    return Ledger(task.shared_cache / "tasks" / f"{name}.inputs", task.shared_cache.parent)


def prepare_cache(task: Task, sources: dict[str, str], name: str) -> None:
    """Give the task its cache folder, filled by `prepare` unless that was done before."""
    task.cache = task.shared_cache / "tasks" / (name or _cache_key(task, sources))
    built_once(task.cache, lambda _: task.prepare(), sealed=False)


def seeded_datasets(task: Task, params: Mapping[str, Any]) -> tuple[Any, Any]:
    """Make the datasets with the study's seed alone, so that a random split is the same everywhere."""
    seed_generators(task.study.seed)
    return task.datasets(params)


def _cache_key(task: Task, sources: dict[str, str]) -> str:
    study = task.study
    inputs = [type(task).__name__, sources, study.options, study.seed, data_digest(study, task.shared_cache)]
    inputs += filter(None, [content_digests(study)])
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()[:16]


def data_digest(study: StudyConfig, cache: Path) -> str:
    """Return a digest of the content of the [data] files and folders."""
    digest = hashlib.sha256()
    for key, root in (study.data.files() if study.data else {}).items():
        for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
            if path.is_file():
                digest.update(f"{key} {path.relative_to(root)} {content_hash(path, cache)}".encode())
    return digest.hexdigest()[:16]


def data_fingerprint(task: Task) -> str:
    return task.facts().fingerprint or data_digest(task.study, task.shared_cache)
