"""`hpsearch probe` finds what a study's largest trial needs on this device, and rehearses it."""

from typing import Any

from hpsearch.config.space import Decoded, closest, searched
from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError
from hpsearch.protocol.events import Footprint, Suggest
from hpsearch.protocol.jobs import Message
from hpsearch.storage.definition import Definition
from hpsearch.training.jobs import Estimate, Rehearse
from hpsearch.util.files import scratch_folder
from hpsearch.util.units import MB
from hpsearch.worker.assignment import Assignment
from hpsearch.worker.launcher import run_process
from hpsearch.worker.session import Session, assign, attend


def probe(session: Session, config: StudyConfig) -> list[dict[str, Any]]:
    """Return findings for the largest trial in the space and, if that does not fit, for the smallest."""
    definition = Definition.create(config, session.describe(config))
    if not definition.kind.keeps_models:
        raise InputError("probe rehearses a task; try an objective with hpsearch run --debug")
    for warning in definition.description.warnings:
        session.listener.warn(warning)
    largest, smallest = _extreme(definition, 10**18), _extreme(definition, 0)
    findings = [_rehearse(session, definition, largest) | {"trial": "largest"}]
    if not findings[0]["fits"] and smallest != largest:
        findings.append(_rehearse(session, definition, smallest) | {"trial": "smallest"})
    return findings


def _extreme(definition: Definition, size: int) -> Decoded:
    description, params = definition.description, definition.central_point()
    for name, setting in searched(definition.space).items():
        if name in (*description.size_parameters, "batch_size"):
            full = size and isinstance(setting, list) and "full" in setting
            params[name] = "full" if full else closest(setting, size)
    return definition.decoded(params)


def _rehearse(session: Session, definition: Definition, params: Decoded) -> dict[str, Any]:
    with scratch_folder(session.work.cache) as scratch:
        study = {"config": definition.config, "description": definition.description}
        assignment = assign(session, Rehearse, **study, params=params, folder=scratch)
        ending, footprint = attend(assignment), estimate(assignment)
    device = assignment.job.device
    found = {"device": device.label, "limit_mb": device.capacity / MB, "params": params}
    found |= {
        "fits": ending.outcome == "complete",
        "story": assignment.tracker.history.story[-1],
        **(ending.result or {}),
    }
    if footprint:
        states = {name: getattr(footprint, name) / MB for name in ("weights", "gradients", "optimizer")}
        activations = {name: size / MB for name, size in footprint.activations.items()}
        found |= {"state_mb": states, "activations_mb": activations, "longest": footprint.longest}
    return found


def estimate(assignment: Assignment) -> Footprint | None:
    """Work out, in a process of its own, where a trial's memory goes. Return None if that fails."""

    def answer(message: Message) -> Any:
        return assignment.tracker.suggest(message) if isinstance(message, Suggest) else None

    fields = {key: getattr(assignment.job, key) for key in Estimate.model_fields}
    history = assignment.tracker.history
    job = Estimate.model_validate(fields | {"precision": history.precision})
    last = run_process(assignment.launcher, job, assignment.log, assignment.stop, answer, lambda: 600)
    return last if isinstance(last, Footprint) else None
