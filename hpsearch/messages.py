"""What a worker and a trial process say to each other."""

from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from hpsearch.config import Direction, Precision, StudyConfig
from hpsearch.space import Parameter, Params

CONFUSION = "hpsearch:confusion"  # a trial's system attribute


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Device(Message):
    """One worker's part of a GPU or of the CPU."""

    kind: Literal["cpu", "cuda"]
    label: str  # "cpu" or "cuda:2", as the user counts
    name: str
    selector: str = ""  # CUDA_VISIBLE_DEVICES for this GPU alone
    capacity: int  # bytes that a trial may allocate when nobody else is there
    share: int = 1  # workers on this device
    threads: int = 1


class Knowledge(Message):
    """What is known of a trial's memory, in positions per micro-batch. It outlives the process."""

    fits: int = 0
    fails: int | None = None
    attempts: int = 0  # of a probe that is not finished
    train: int | None = None  # smaller budgets to start from, after a process was lost
    validation: int | None = None
    patience: int = 10  # steps without an OOM before a budget grows


class Description(Message):
    """All that a worker knows of a task."""

    parameters: dict[str, Parameter]
    size_parameters: list[str]
    metric: str
    direction: Direction
    examples_per_epoch: int | None = None  # unless the study says
    labels: list[str] = []
    alphabet: str | None = None
    data_fingerprint: str = ""
    sources: dict[str, str] = {}  # digests of the user's code, by file
    packages: dict[str, str] = {}
    summary: str = ""
    warnings: list[str] = []


# From the worker: a job, then replies and perhaps a Stop.


class Job(Message):
    function: ClassVar[str]  # what the process calls, with the job, its link and its runtime

    config: StudyConfig
    cache: Path
    device: Device


class Describe(Job):
    function = "hpsearch.trial.describe:describe"


class TrialJob(Job):
    description: Description
    number: int
    params: Params
    precision: Precision | None = None
    knowledge: Knowledge = Knowledge()


class Train(TrialJob):
    function = "hpsearch.trial.loop:train"

    folder: Path
    lease_epoch: int = 1


class Refit(Train):
    """Train on the training and validation sets together, and keep the last weights."""

    seed_index: int


class Rehearse(Train):
    function = "hpsearch.trial.rehearsal:rehearse"


class Member(Message):
    """One model of an ensemble."""

    params: Params
    weights: Path


class Infer(Train):
    members: list[Member]
    exported: Path | None = None  # the model's folder, when the study's data is not at hand


class Evaluate(Infer):
    function = "hpsearch.inference.evaluation:evaluate"

    data: Path | None
    split: Literal["validation", "test"]


class Predict(Infer):
    function = "hpsearch.inference.prediction:predict"

    data: Path
    output: Path
    probabilities: bool
    raw: bool


class ExportFiles(Infer):
    function = "hpsearch.inference.ensemble:export_files"

    output: Path


class Measure(TrialJob):
    """Work out the memory that the trial needs, without allocating it."""

    function = "hpsearch.trial.footprint:footprint"


class Reply(Message):
    value: Any = None


class Stop(Message):
    pass


# From the trial process. Those marked "asks" wait for a Reply.


class Reading(Message):
    what: str
    done: int
    total: int


class Described(Message):
    description: Description


class Risk(Message):
    """What the process is about to do, and how the next should start if it dies doing that."""

    stage: Literal["starting", "loading", "building", "probing", "training", "validating"]
    fallback: Knowledge | None = None  # None: there is nothing smaller to try

    @property
    def after_probe(self) -> bool:
        return self.stage in ("training", "validating")


class Probed(Message):
    knowledge: Knowledge
    squeezed: bool
    story: str


class Note(Message):
    text: str
    warning: bool = False  # also shown by the worker, once


class Recovered(Message):
    """An OOM was survived without leaving the process."""

    story: str
    seconds: float


class Attributes(Message):
    """For the trial's record. Keys that begin with "hpsearch:" are not shown to the user."""

    values: dict[str, Any]


class Progress(Message):
    """A sign of life."""

    epoch: int = 0
    epochs: int = 0
    done: float = 0  # of the whole trial, from 0 to 1


class Resumed(Message):
    step: int
    precision: Precision | None = None


class Checkpointed(Message):
    step: int


class Suggest(Message):
    """Asks for a conditional parameter's value."""

    name: str
    distribution: dict[str, Any]  # the arguments of Optuna's suggest_* method
    kind: Literal["int", "float", "categorical"]


class Report(Message):
    """Asks whether to prune, given an intermediate value."""

    step: int
    value: float
    last_step: int | None = None


class Footprint(Message):
    """Bytes. Activations are given for each of several micro-batches, by name."""

    weights: int
    gradients: int
    optimizer: int
    activations: dict[str, int]
    needed: int  # the least that training can do with
    longest: str  # the example that needs the most, in words


class Finished(Message):
    outcome: Literal["complete", "pruned", "diverged"]
    value: float | None = None
    model: Path | None = None
    reason: str = ""
    result: dict[str, Any] = {}  # of a job that is not a study's trial


class Paused(Message):
    pass


class Fault(StrEnum):
    OUT_OF_MEMORY = "ran out of memory"
    OUT_OF_HOST_MEMORY = "ran out of host memory"
    AMBIGUOUS = "met an error that may mean too little memory"
    KILLED = "was killed"
    CRASHED = "crashed"
    HUNG = "stopped responding"
    DEVICE_LOST = "lost its device"
    NO_DEVICE = "could not start its device"
    DISK_FULL = "found the disk full"
    BAD_INPUT = "was given bad input"
    BUG = "raised an error"


class Failed(Message):
    fault: Fault
    error: str
    traceback: str = ""
    room: int | None = None  # bytes that the process could have had, given its neighbours
    requested: int = 0  # the allocation that was refused
