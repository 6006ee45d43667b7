"""This module writes a trial's curves as TensorBoard's event files, if the study asks for them."""

import importlib.util
from collections.abc import Mapping
from typing import Any

from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError
from hpsearch.paths import StudyFolder
from hpsearch.protocol.jobs import SupervisedJob


def check(config: StudyConfig) -> None:
    if config.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise InputError("tensorboard = true needs the extra 'tensorboard': pip install tensorboard")


class Board:
    def __init__(self, job: SupervisedJob) -> None:
        root = job.study_folder if job.config.tensorboard else None
        self._folder = StudyFolder(root).tensorboard / f"trial-{job.number}" if root else None
        self._writer: Any = None

    def add(self, step: int, values: Mapping[str, float]) -> None:
        if self._folder is None:
            return
        from tensorboard.summary import Writer

        self._writer = self._writer or Writer(str(self._folder))
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
