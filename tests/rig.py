"""Real trial processes under the real supervisor, without a database or a command to start."""

import itertools
import textwrap
import time
from dataclasses import dataclass, replace

import torch

from hpsearch.config.load import read_study
from hpsearch.inference.jobs import Evaluate, Member
from hpsearch.paths import TrialFolder, WorkFolder
from hpsearch.protocol.jobs import Device, SupervisedJob
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import Ending, History
from hpsearch.training.saving import tensors
from hpsearch.util.units import MB
from hpsearch.worker.assignment import Assignment, Tracker
from hpsearch.worker.listener import Listener
from hpsearch.worker.session import Session, Stopping, complete
from hpsearch.worker.supervisor import supervise
from hpsearch.worker.worker import trial_job

CPU = Device(kind="cpu", label="cpu", name="cpu", capacity=4000 * MB)

# A task to inherit from: 64 points, and a model whose memory is `width` floats for each example.
POINTS = """
import os, signal, time
from pathlib import Path
import torch
from torch import nn
import hpsearch

HERE = Path(__file__).parent

def times_here(name):
    '''How often, over all processes, this has been called with this name; 1 the first time.'''
    with (HERE / name).open("ab") as file:
        file.write(b".")
        return file.tell()

class Points(hpsearch.Task):
    size_parameters = ("width",)

    def space(self):
        return {"width": 16, "batch_size": 16, "epochs": 2, "learning_rate": 0.01, "weight_decay": 0.01}

    def datasets(self, params):
        inputs = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
        data = list(zip(inputs, (inputs[:, 0] > 0).long()))
        return data[:64], data[64:]

    def model(self, params):
        return nn.Sequential(nn.Linear(4, params["width"]), nn.Tanh(), nn.Linear(params["width"], 2))
"""


class Recorder(Listener):
    def __init__(self):
        self.lines = []
        self.say = self.warn = self.lines.append


@dataclass
class Outcome:
    ending: Ending
    history: History
    folder: TrialFolder
    said: list[str]
    assignment: Assignment

    def __getitem__(self, attribute):
        return self.history.attributes[attribute]

    @property
    def story(self):
        return "\n".join(self.history.story)

    def evaluate(self):
        """The kept weights, on the validation set."""
        job = self.assignment.job
        fields = {key: getattr(job, key) for key in SupervisedJob.model_fields}
        members = [Member(params=job.params, weights=self.ending.model)]
        evaluation = Evaluate(**fields, members=members, data=None, split="validation")
        return complete(replace(self.assignment, job=evaluation, tracker=Tracker(History()))).result

    def weights(self):
        assert self.ending.outcome == "complete", self.story
        return torch.cat([value.flatten().float() for value in tensors.load(self.ending.model).values()])


def distance(one, other):
    return float((one - other).norm() / other.norm())


class Rig:
    def __init__(self, project, launcher):
        self.project, self.launcher = project, launcher
        self.stopping = Stopping()
        self._folders = itertools.count()

    def task(self, body):
        """Write task.py with `class Mine(Points)`, whose body this is."""
        self.project.write(
            "task.py", f"{POINTS}\nclass Mine(Points):\n" + textwrap.indent(textwrap.dedent(body), "    ")
        )
        return "task.py:Mine"

    def session(self):
        return Session(
            WorkFolder(self.project.work), [self.launcher], Recorder(), self.stopping, time.monotonic()
        )

    def train(
        self, study=None, limit_mb=4000, folder=None, history=None, number=0, lease_generation=1, **keys
    ):
        """One trial, at the space's first guess."""
        session, config = self.session(), read_study(study or self.project.study(**keys))
        definition = Definition.create(config, session.describe(config))
        job = trial_job(
            definition,
            cache=session.work.cache,
            number=number,
            params=definition.decoded(definition.central_point()),
            folder=folder or self.project.folder / f"trial-{next(self._folders)}",
            lease_generation=lease_generation,
            device=self.launcher.device.model_copy(
                update={"capacity": limit_mb * MB, "ranks": config.devices_per_trial}
            ),
        )
        tracker, stop = Tracker(history or History()), session.stopping.requested
        assignment = Assignment(job, self.launcher, tracker, session.listener, stop, lambda _: None)
        ending = supervise(assignment)
        return Outcome(ending, tracker.history, TrialFolder(job.folder), session.listener.lines, assignment)
