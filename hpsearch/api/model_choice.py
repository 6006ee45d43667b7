"""This module chooses the model for a command: a trial's, an ensemble, the refit or an exported one."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from optuna.trial import FrozenTrial
from pydantic import BaseModel

from hpsearch.config.space import Decoded
from hpsearch.config.study import StudyConfig
from hpsearch.errors import HpsearchError, InputError
from hpsearch.inference.card import CARD, Card
from hpsearch.inference.jobs import Member
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import TEMPERATURE
from hpsearch.protocol.jobs import Description
from hpsearch.reports import status, wording
from hpsearch.storage.status import Status, status_of, turn_of
from hpsearch.storage.studies import StoredStudy, require_ours
from hpsearch.util.units import count

_MOST_TRIALS, _MOST_MEMBERS = 5, 8  # No larger ensemble is tried unasked.


@dataclass(frozen=True)
class ChosenModel:
    config: StudyConfig
    description: Description
    members: list[Member]
    origin: str
    exported: Path | None = None
    is_refit: bool = False


class EnsembleChoice(BaseModel):
    """This records what validation said of an ensemble of the best trials and their repeats."""

    among: list[int]  # These were the `candidates` at the time.
    top: int = 1  # The runs of this many of the best trials form the ensemble.
    value: float | None = None  # This is None if the best trial is better alone.


def from_study(
    stored: StoredStudy, work: WorkFolder, number: int | None = None, top: int | None = None
) -> ChosenModel:
    """Choose this trial's model or the `top` trials'; by default, the refit or else the best validated."""
    definition, folder, ranking = stored.definition, stored.folder(work), usable_trials(stored)
    if number is not None and top is not None:
        raise InputError("give --trial or --top, not both")
    if number is None and top is None and not stored.copy_of and (folder.refit / CARD).exists():
        card = Card.read(folder.refit)
        first = card.members[0].weights.parts[0].split("-")[1]
        leader = folder.refit_leader.read_text() if folder.refit_leader.exists() else first
        if int(leader) == ranking[0].number:  # Otherwise a better trial has come since.
            members = card.located(folder.refit)
            return ChosenModel(definition.config, definition.description, members, card.origin, is_refit=True)
    if number is None and top is None and (tried := tried_ensemble(stored, work)) and tried.value is not None:
        return ensemble_of(stored, work, tried.top)
    trials = best_trials(ranking, top or 1, number)
    for trial in trials:
        if not folder.trial(trial.number).model.exists():
            kept = f"only the best {definition.config.keep_best} keep theirs (keep_best)"
            ran = f"it ran on {trial.user_attrs.get('host')}"
            why = kept if ranking.index(trial) >= definition.config.keep_best else ran
            raise InputError(
                f"{work.root} has no weights of trial {trial.number}: {why}; hpsearch refit trains anew"
            )
    return _of_runs(stored, work, trials)


def ensemble_of(stored: StoredStudy, work: WorkFolder, top: int) -> ChosenModel:
    """Choose the `top` trials with their repeats."""
    best = {trial.number for trial in stored.ranking()[:top]}
    runs = [run for run in candidates(stored, work) if turn_of(run).original in best]
    return _of_runs(stored, work, runs[:_MOST_MEMBERS])


def _of_runs(stored: StoredStudy, work: WorkFolder, runs: list[FrozenTrial]) -> ChosenModel:
    definition, folder = stored.definition, stored.folder(work)
    rank = "the best, " if runs[0] is stored.ranking()[0] else ""
    origin = f"trial {runs[0].number} ({rank}validation {wording.score(definition, runs[0])})"
    if runs[1:]:
        origin = f"an ensemble of trials {', '.join(str(run.number) for run in runs)}"
    members = [member_of(run, stored.params(run), folder.trial(run.number).model) for run in runs]
    return ChosenModel(definition.config, definition.description, members, origin)


def from_folder(folder: Path, trust_code: bool) -> ChosenModel:
    root = folder.expanduser().absolute()
    card = Card.read(root)
    origin = f"{card.origin} of study {card.study}, from {folder}"
    return ChosenModel(card.config(root, trust_code), card.description(), card.located(root), origin, root)


def best_trials(ranking: list[FrozenTrial], top: int, number: int | None) -> list[FrozenTrial]:
    trials = [trial for trial in ranking if number in (None, trial.number)][:top]
    if not trials:
        raise InputError(f"trial {number} is not a complete trial; hpsearch trials lists them")
    if len(trials) < top:
        raise InputError(f"--top {top}: only {count(len(trials), 'trial')} to choose from")
    return trials


def member_of(trial: FrozenTrial, params: Decoded, weights: Path) -> Member:
    return Member(params=params, weights=weights, temperature=trial.system_attrs.get(TEMPERATURE, 1.0))


def tried_ensemble(stored: StoredStudy, work: WorkFolder) -> EnsembleChoice | None:
    with suppress(OSError, ValueError):
        found = EnsembleChoice.model_validate_json(stored.folder(work).ensemble.read_bytes())
        return found if found.among == [run.number for run in candidates(stored, work)] else None
    return None


def candidates(stored: StoredStudy, work: WorkFolder) -> list[FrozenTrial]:
    """Return the best trials up to the first whose weights are not here, and then their repeats in turns."""

    def is_here(run: FrozenTrial) -> bool:
        return status_of(run) == Status.COMPLETE and stored.folder(work).trial(run.number).model.exists()

    leaders = list(takewhile(is_here, stored.ranking()[:_MOST_TRIALS]))
    repeats = (run for one in stored.ranked.contenders if one.trial in leaders for run in one.repeats)
    return leaders + sorted(filter(is_here, repeats), key=lambda run: turn_of(run).repeat)


def usable_trials(stored: StoredStudy) -> list[FrozenTrial]:
    require_ours(stored)
    if not stored.definition.kind.keeps_models:
        raise InputError(
            "only a task's model can be used here; hpsearch export copies what an objective saved"
        )
    return complete_trials(stored)


def complete_trials(stored: StoredStudy) -> list[FrozenTrial]:
    require_ours(stored)
    if not (ranking := stored.ranking()):
        raise HpsearchError(f"no trial completed: {status.why_no_result(stored)}")
    return ranking
