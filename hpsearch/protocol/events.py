"""What a trial process sends to its worker. Those that say "asks" wait for a Reply."""

from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from hpsearch.config.study import Precision
from hpsearch.protocol.jobs import Coupling, Description, MemoryFindings, Message

STUDY_UUID = "hpsearch_uuid"  # A study of ours has this user attribute.

# A trial has these system attributes.
STORY = "hpsearch:story"
CONFUSION = "hpsearch:confusion"
SCATTER = "hpsearch:scatter"  # by column, a sample of [measured, predicted]
BY_LABEL = "hpsearch:by_label"  # the figures of each of several labels
TEMPERATURE = "hpsearch:temperature"
# Its validations `done`, their number at its end (`length`), and `step_seconds` for each.
PACE = "hpsearch:pace"
FOLDS = "hpsearch:folds"  # its value on parts of the validation set, which are the same for all trials
LOGGED = "hpsearch:logged:"  # and a step: all that was measured there, by name
STALE_BATCHES = "loaders that made other batches than the trial would"  # a value of `answer_may_differ`

# User attributes that hpsearch counts with or decides by.
_RESERVED = (
    "outcome",
    "restarts",
    "oom_recoveries",
    "probe_seconds",
    "recovery_seconds",
    "paged_mb",
    "paging_seconds",
    "memory_limit_mb",
    "retry_of",
)


def stored_name(attribute: str) -> str:
    """Of one that the user's code sets."""
    return f"user_{attribute}" if attribute in _RESERVED or attribute.startswith("hpsearch:") else attribute


class Reading(Message):
    what: str
    done: int
    total: int


class Described(Message):
    description: Description


Stage = Literal["starting", "loading", "building", "probing", "training", "validating"]
Subject = Literal["data", "weights", "optimizer", "example", "batch", "validation"]


class Contingency(Message):
    """What the process is about to do, and how the next should start if it dies doing that."""

    stage: Stage
    fallback: MemoryFindings | None = None  # None: there is nothing smaller to try
    subject: Subject | None = None  # what does not fit, if this fails
    detail: str = ""  # why it cannot be made smaller
    example: str = "one example"  # in words, if that is the subject

    @property
    def after_probe(self) -> bool:
        return self.stage in ("training", "validating")


class Measured(Message):
    coupling: Coupling


class Probed(Message):
    findings: MemoryFindings
    squeezed: bool
    roomy: bool  # more memory would change nothing
    story: str


class Note(Message):
    text: str
    warning: bool = False  # also shown by the worker, once


class Recovered(Message):
    """An OOM was survived without leaving the process."""

    story: str
    seconds: float


class Paged(Message):
    """How paging stands in this process and in those that it started."""

    is_on: bool = False
    most: int = 0  # bytes that were one level down at once
    most_held: int = 0  # bytes of tensors that could be paged, wherever they were
    seconds: float = 0
    why_not: str = ""  # if they cannot page


class Attributes(Message):
    """For the trial's record. Keys that begin with "hpsearch:" are not shown to the user."""

    values: dict[str, Any]


class Progress(Message):
    """A sign of life."""

    epoch: int = 0
    epochs: int = 0
    done: float = 0  # of the whole trial, from 0 to 1
    seconds: float = 0  # that those steps took
    seconds_left: float = 0  # if it is trained to its end; 0 until that can be told
    peak: int = 0
    loaders: int = 0


class Resumed(Message):
    step: int
    precision: Precision | None = None


class Checkpointed(Message):
    step: int
    fold: int = 0  # An objective may train several models, each from step 0.


class Suggest(Message):
    """Asks for a conditional parameter's value."""

    name: str
    distribution: dict[str, Any]  # the arguments of Optuna's suggest_* method
    kind: Literal["int", "float", "categorical"]

    @property
    def first(self) -> Any:
        """Its first or lowest value, for where there is no sampler."""
        return self.distribution["choices"][0] if self.kind == "categorical" else self.distribution["low"]


class Verdict(StrEnum):
    CONTINUE = "continue"
    PAUSE = "pause"
    STOP = "stop"


class Report(Message):
    """Asks for a Verdict, given an intermediate value."""

    step: int
    value: float
    last_step: int | None = None


class Logged(Message):
    """A point of each of the trial's curves."""

    step: int
    values: dict[str, float]


class StudyCall(Message):
    """Asks, for `trial.study`: storage/proxy.py has the methods."""

    method: str
    arguments: list[Any]


class Footprint(Message):
    """Bytes. Activations are given for each of several micro-batches, by name."""

    weights: int
    gradients: int
    optimizer: int
    activations: dict[str, int]
    longest: str  # the example that needs the most, in words


class Finished(Message):
    outcome: Literal["complete", "pruned", "paused", "diverged", "does_not_fit"]
    value: float | list[float] | None = None
    model: Path | None = None
    reason: str = ""
    result: dict[str, Any] = Field(default_factory=dict)  # of a job that is not a study's trial


class Paused(Message):
    pass


class Fault(StrEnum):
    OUT_OF_MEMORY = "ran out of memory"
    OUT_OF_HOST_MEMORY = "ran out of host memory"
    AMBIGUOUS = "met an error that may mean too little memory"
    INEXACT_SPLIT = "found that splitting its batch would change the answer"
    KILLED = "was killed"
    CRASHED = "crashed"
    HUNG = "stopped responding"
    DEVICE_LOST = "lost its device"
    NO_DEVICE = "could not start its device"
    BROKEN_DEVICE = "met a fault of its device"
    UNSUITED_DEVICE = "asked what its device cannot do"
    DISK_FULL = "found the disk full"
    BAD_STUDY = "found that no trial can run"
    BAD_INPUT = "was given bad input"
    BUG = "raised an error"


class Failed(Message):
    fault: Fault
    error: str
    traceback: str = ""
    room: int | None = None  # bytes that the process could have had, given its neighbours
    requested: int = 0  # the allocation that was refused
    peak: int | None = None  # since it was last taken
    needed: int | None = None  # If paging gave up: the memory that would do, or 0 if the level below is full.
    coupling: Coupling | None = None  # that makes a split inexact
