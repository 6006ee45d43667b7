"""`run --debug` runs one trial in this process, so that a debugger has the terminal. It records nothing."""

import os
from collections.abc import Callable
from typing import Any

from hpsearch.config.space import show_params
from hpsearch.config.study import StudyConfig
from hpsearch.memory.devices import choose_devices
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import (
    Described,
    Finished,
    Logged,
    Note,
    Probed,
    Recovered,
    Report,
    StudyCall,
    Suggest,
)
from hpsearch.protocol.jobs import Message
from hpsearch.protocol.kinds import kind_of
from hpsearch.protocol.reporter import Reporter
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import History
from hpsearch.util.files import scratch_folder
from hpsearch.worker.assignment import Tracker
from hpsearch.worker.launcher import environment
from hpsearch.worker.worker import trial_job


def debug(
    config: StudyConfig, work: WorkFolder, devices: str, memory_limit: str | None, say: Callable[[str], None]
) -> Finished:
    """Run the first starting point, or else the first guess. The user's errors are raised as they are."""
    device = choose_devices(devices, memory_limit, say, per_trial=config.devices_per_trial)[0]
    os.environ.update(environment(device))
    from hpsearch.trial.main import do, open_runtime  # PyTorch must see only that device.

    config = config.model_copy(update={"loader_workers": 0})
    reporter, place = _Foreground(say), {"cache": work.cache, "device": device}
    described = do(kind_of(config).describe(config=config, **place), reporter, None)  # type: ignore[arg-type]
    assert isinstance(described, Described)
    definition = Definition.create(config, described.description)
    params = definition.decoded(definition.central_point() | next(iter(definition.starts), {}))
    say(f"One trial on {device.label}, which is not recorded. {show_params(params)}".rstrip())
    with scratch_folder(work.cache) as folder:
        job = trial_job(definition, params=params, folder=folder, **place)
        finished = do(job, reporter, open_runtime(job))
    assert isinstance(finished, Finished)
    return finished


class _Foreground(Reporter):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say, self._tracker = say, Tracker(History())

    def send(self, message: Message) -> None:
        match message:
            case Note(text=text) | Probed(story=text) | Recovered(story=text):
                self._say(text)
            case Logged():
                self._say(f"  {show_params(message.values)}")

    def ask(self, question: Message) -> Any:
        match question:
            case Suggest():
                value = self._tracker.suggest(question)
                self._say(f"  {show_params({question.name: value})}")
                return value
            case StudyCall():
                return self._tracker.call(question)
            case Report():
                self._say(f"Report {question.step}: {question.value:.6g}")
                return self._tracker.report(question)
