"""What a worker sends to a trial process: a job, then replies and perhaps a Stop."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from hpsearch.config.space import Parameter, Params
from hpsearch.config.study import Direction, Precision, StudyConfig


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
    regrow_after: int = 10  # steps without an OOM before a budget grows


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


class SupervisedJob(Job):
    description: Description
    number: int
    params: Params
    precision: Precision | None = None
    knowledge: Knowledge = Knowledge()


class Train(SupervisedJob):
    function = "hpsearch.training.loop:train"

    folder: Path
    lease_generation: int = 1


class Refit(Train):
    """Train on the training and validation sets together, and keep the last weights."""

    seed_index: int


class Rehearse(Train):
    function = "hpsearch.training.rehearsal:rehearse"


class Member(Message):
    """One model of an ensemble."""

    params: Params
    weights: Path


class Infer(Train):
    members: list[Member]
    exported: Path | None = None  # the model's folder, when the study's data is not at hand


class Evaluate(Infer):
    function = "hpsearch.inference.evaluate:evaluate"

    data: Path | None
    split: Literal["validation", "test"]


class Predict(Infer):
    function = "hpsearch.inference.predict:predict"

    data: Path
    output: Path
    probabilities: bool
    raw: bool


class ExportFiles(Infer):
    function = "hpsearch.inference.export:export_files"

    output: Path


class Estimate(SupervisedJob):
    """Work out the memory that the trial needs, without allocating it."""

    function = "hpsearch.training.footprint:footprint"


class Reply(Message):
    value: Any = None


class Stop(Message):
    pass
