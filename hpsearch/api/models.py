"""This module refits, evaluates and exports a chosen model, and predicts and explains with it."""

import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal

from optuna.trial import FrozenTrial

from hpsearch.api.model_choice import (
    ChosenModel,
    EnsembleChoice,
    best_trials,
    candidates,
    complete_trials,
    ensemble_of,
    from_study,
    member_of,
    tried_ensemble,
    usable_trials,
)
from hpsearch.errors import HpsearchError, InputError
from hpsearch.inference.card import CARD, Card, weights_name
from hpsearch.inference.jobs import Evaluate, Explain, ExportFiles, Infer, Predict
from hpsearch.memory.system import require_linux
from hpsearch.paths import RESUME_FOLDER, TrialFolder, WorkFolder
from hpsearch.reports import tables
from hpsearch.storage.status import turn_of
from hpsearch.storage.studies import StoredStudy, require_original
from hpsearch.training.jobs import Refit
from hpsearch.util.files import duplicate, is_writable, locked, replacing, scratch_folder, sync
from hpsearch.worker.session import Session, assign, complete


def try_ensembles(session: Session, stored: StoredStudy) -> None:
    """Once a search of our own CNN has ended, find how many of its best trials' runs to average."""
    definition, runs = stored.definition, candidates(stored, session.work)
    is_due = definition.forms_ensembles and (definition.promotes or definition.most_runs > 1) and runs[1:]
    if not is_due or stored.workers or session.stopping.requested.is_set():
        return
    if tried_ensemble(stored, session.work):
        return
    found, best = EnsembleChoice(among=[run.number for run in runs]), stored.ranked.estimate().value
    for top in range(sum(not turn_of(run).repeat for run in runs), 0, -1):
        if len((model := ensemble_of(stored, session.work, top)).members) == 1:
            break
        try:
            scores = infer(session, Evaluate, model, data=None, split="validation")
        except HpsearchError as error:
            return session.listener.warn(f"No ensemble was tried: {error}")
        value, (low, high) = scores[scores["metric"]], scores.get("interval") or (0, 0)
        # The best run was chosen on these very records, so only a lead of a standard error speaks for it.
        if definition.description.sign * (value - best) < (high - low) / 4:
            found = found.model_copy(update={"top": top, "value": value})
            session.listener.say(f"The model is {model.origin}: validation {scores['metric']} {value:.4g}.")
            break
    with replacing(stored.folder(session.work).ensemble) as scratch:
        scratch.write_text(found.model_dump_json())


def refit(
    session: Session, stored: StoredStudy, top: int, seeds: int, number: int | None = None
) -> ChosenModel:
    """Train the `top` trials' parameters, or one trial's, `seeds` times each. Finished ones are reused."""
    definition, folder = stored.definition, stored.folder(session.work).refit
    trials = best_trials(usable_trials(stored), top, number)
    require_original(stored)
    tried = tried_ensemble(stored, session.work)
    if number is None and top * seeds == 1 and tried and tried.value is not None:
        session.listener.warn("one model will replace the search's ensemble; --top or --seeds refits several")
    members = []
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock"):
        for trial in trials:
            params = stored.params(trial) | _epochs_run(stored, trial)
            for seed in range(seeds):
                own = TrialFolder(folder / f"trial-{trial.number}-seed-{seed}")
                if _damage(own.model):
                    session.listener.say(f"Refitting trial {trial.number}, seed {seed + 1} of {seeds}.")
                    job = {"number": trial.number, "params": params, "folder": own.root, "seed_index": seed}
                    job |= {"points": tables.points(trial), "ensemble": list(map(stored.params, trials))}
                    study = {
                        "config": definition.config,
                        "description": definition.description,
                        "study_folder": folder.parent,
                    }
                    ending = complete(assign(session, Refit, **study, **job))
                    assert ending.model
                    duplicate(ending.model, own.model)
                    shutil.rmtree(own.checkpoints)
                members.append(member_of(trial, params, own.model.relative_to(folder)))
        numbers = ", ".join(str(trial.number) for trial in trials)
        origin = f"the refit of {'trials' if top > 1 else 'trial'} {numbers}"
        origin += f" (an ensemble of {len(members)})" if len(members) > 1 else ""
        _write_card(Card.of(definition.config, definition.description, origin, members), folder)
        with replacing(stored.folder(session.work).refit_leader) as scratch:
            scratch.write_text(str(stored.ranking()[0].number))
    return from_study(stored, session.work)


def evaluate(
    session: Session, model: ChosenModel, data: Path | None, split: Literal["validation", "test"] = "test"
) -> dict[str, Any]:
    if data is None and model.exported:
        raise InputError("an exported model has no test split; name a file with --data")
    nearness = {"by_neighbours": True, "is_refit": model.is_refit}
    found = infer(session, Evaluate, model, data=data and _existing(data), split=split, **nearness)
    return found | {"model": model.origin, "data": str(data or f"the {split} split")}


def predict(
    session: Session, model: ChosenModel, data: Path, output: Path, probabilities: bool, raw: bool
) -> int:
    """Write the predictions, and return the number of rows. `output` appears only once it is whole."""
    columns = {"probabilities": probabilities, "raw": raw}
    with _new_file(output, data) as table:
        return int(infer(session, Predict, model, data=_existing(data), output=table, **columns)["records"])


def explain(
    session: Session, model: ChosenModel, data: Path, output: Path, labels: list[str], raw: bool
) -> tuple[Path, Path]:
    """Write the table and the page, which differ in their suffixes, and return their paths."""
    from hpsearch.reports.html import explanation

    stem = output.with_suffix("") if output.suffix.lower() in (".csv", ".html") else output
    paths = Path(f"{stem}.csv"), Path(f"{stem}.html")
    with _new_file(paths[0], data) as table, _new_file(paths[1], data) as page:
        found = infer(session, Explain, model, data=_existing(data), output=table, labels=labels, raw=raw)
        page.write_text(explanation.render(found, data.name, model.origin), encoding="utf-8")
    return paths


@contextmanager
def _new_file(output: Path, data: Path) -> Iterator[Path]:
    """Yield a path, whose file becomes `output` once it is whole."""
    output = output.expanduser().absolute()
    if output.is_dir() or (output.exists() and output.samefile(_existing(data))):
        raise InputError(
            f"--output: {output} is {'a folder' if output.is_dir() else 'the input'}; name another file"
        )
    with scratch_folder(output.parent) as scratch:
        yield (staged := scratch / "output")
        sync(staged)
        staged.replace(output)


def export(model: ChosenModel, folder: Path, start: Callable[[], AbstractContextManager[Session]]) -> None:
    """Write a model's folder, whole or not at all. `start` is called if the task's code must run."""
    if model.config.task:
        require_linux("exporting a task of your own")
    with _new_folder(folder) as staged:
        members = [
            one.model_copy(update={"weights": weights_name(index)}) for index, one in enumerate(model.members)
        ]
        card = Card.of(model.config, model.description, model.origin, members)
        if model.config.task:
            with start() as session:
                card = card.model_copy(update=infer(session, ExportFiles, model, output=staged))
        else:
            for source, member in zip(model.members, members, strict=True):
                if damage := _damage(source.weights):
                    raise InputError(
                        f"the model's weights are missing or damaged ({damage}); hpsearch refit trains anew"
                    )
                shutil.copyfile(source.weights, staged / member.weights)
        _write_card(card, staged)


def export_files(
    stored: StoredStudy, work: WorkFolder, folder: Path, number: int | None, top: int | None
) -> int:
    """Copy what the best trial of an objective or a command saved, or this trial. Return its number."""
    if top is not None:
        raise InputError("--top: only a task's trials can form an ensemble")
    if number is None and stored.definition.description.further_goals:
        raise InputError("this study has several values, so no one trial is best; choose one with --trial")
    (trial,) = best_trials(complete_trials(stored), 1, number)
    if not (files := stored.folder(work).trial(trial.number)).has_user_files():
        place = "{folder}" if stored.definition.config.command else "trial.folder"
        raise InputError(
            f"trial {trial.number} has no files in {files.user_files}; "
            f"it ran on {trial.user_attrs.get('host')}, and only what it saved in {place} can be exported"
        )
    with _new_folder(folder) as staged:
        left_out = shutil.ignore_patterns(RESUME_FOLDER)
        shutil.copytree(files.user_files, staged, symlinks=True, ignore=left_out, dirs_exist_ok=True)
    return trial.number


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `folder` once it is whole."""
    folder = folder.expanduser().absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; name a new or empty folder")
    with scratch_folder(folder.parent) as scratch:
        (staged := scratch / "model").mkdir()
        yield staged
        staged.replace(folder)


def infer(session: Session, kind: type[Infer], model: ChosenModel, **fields: Any) -> dict[str, Any]:
    work = session.work
    with scratch_folder(work.root if is_writable(work.root) else None) as scratch:
        # A file that is read once should not stay in the cache, unless the task needs what is there.
        needs_cache = not model.exported and (model.config.task or not fields.get("data"))
        cache = work.cache if needs_cache and is_writable(work.root) else scratch / "cache"
        if needs_cache and cache != work.cache and work.cache.is_dir():
            _link_files(work.cache, cache)
        fields |= {"cache": cache, "folder": scratch}
        fields |= {"members": model.members, "params": model.members[0].params, "exported": model.exported}
        fields |= {"config": model.config, "description": model.description}
        return complete(assign(session, kind, **fields)).result or {}


def _link_files(source: Path, target: Path) -> None:
    """Make a folder that can be added to, with links to all that a read-only one has."""
    for folder, _, names in os.walk(source):
        (likeness := target / Path(folder).relative_to(source)).mkdir()
        for name in names:
            if not name.endswith(".lock"):
                (likeness / name).symlink_to(Path(folder, name))


def _damage(weights: Path) -> str | None:
    if not weights.exists():
        return f"there is no {weights}"
    from hpsearch.training.saving import (
        frozen,
        tensors,  # These import PyTorch.
    )

    try:
        frozen.completed(tensors.load(weights), weights)
    except tensors.Damaged as error:
        return str(error)
    return None


def _epochs_run(stored: StoredStudy, trial: FrozenTrial) -> dict[str, int]:
    """A trial that stopped early is refitted for as long as it ran, now with its whole schedule."""
    config, description = stored.definition.config, stored.definition.description
    planned = description.epochs_in(stored.params(trial)[description.length])
    ran = math.ceil(max(trial.intermediate_values, default=0) / config.validations_per_epoch)
    has_stopped = config.stops_early(description.length) and config.patience < ran < planned
    return {description.length: ran * (description.validate_every or 1)} if has_stopped else {}


def _existing(path: Path) -> Path:
    if not (found := path.expanduser().absolute()).exists():
        raise InputError(f"{path}: no such file")
    return found


def _write_card(card: Card, folder: Path) -> None:
    with replacing(folder / CARD) as scratch:
        scratch.write_text(card.model_dump_json(indent=2), encoding="utf-8")
