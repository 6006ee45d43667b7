"""A trial's process sends these messages to its worker. Those that ask something wait for a Reply."""

import signal
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from hpsearch.config.study import Precision
from hpsearch.protocol.jobs import Coupling, Description, MemoryFindings, Message

STUDY_UUID = "hpsearch_uuid"  # A study of ours has this user attribute.

# A trial has these system attributes.
STORY = "hpsearch:story"
CONFUSION = "hpsearch:confusion"
SCATTER = "hpsearch:scatter"  # It has a sample of [measured, predicted] pairs for each column.
BY_LABEL = "hpsearch:by_label"  # It has the figures of each of several labels.
TEMPERATURE = "hpsearch:temperature"
# The pace has the validations `done`, their final number (`length`), and the `step_seconds` of each.
PACE = "hpsearch:pace"
FOLDS = "hpsearch:folds"  # It has the trial's value on parts of the validation set that all trials share.
CHOICE = "hpsearch:choice:"  # A name follows this prefix. It has the source of a tuple or a class.
LOGGED = "hpsearch:logged:"  # A step follows this prefix. It has all that was measured there, by name.
STALE_BATCHES = "loaders that made other batches than the trial would"  # `answer_may_differ` may say this.

# hpsearch counts or decides with these user attributes.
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
    """Return the name under which an attribute that the user's code sets is stored."""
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
    """The process says what it is about to do, and how the next should start if it dies doing that."""

    stage: Stage
    fallback: MemoryFindings | None = None  # None means that there is nothing smaller to try.
    subject: Subject | None = None  # This is what does not fit, if the stage fails.
    detail: str = ""  # This says why the subject cannot be made smaller.
    example: str = "one example"  # These words name the example, if that is the subject.

    @property
    def after_probe(self) -> bool:
        return self.stage in ("training", "validating")


class Measured(Message):
    coupling: Coupling


class Probed(Message):
    findings: MemoryFindings
    squeezed: bool
    roomy: bool  # More memory would change nothing.
    story: str


class Note(Message):
    text: str
    warning: bool = False  # The worker also shows a warning, once.


class Recovered(Message):
    """An OOM was survived without leaving the process."""

    story: str
    seconds: float


class Paged(Message):
    """This message says how paging stands in the process and in those that it started."""

    is_on: bool = False
    most: int = 0  # At most this many bytes were paged out at once.
    most_held: int = 0  # Tensors that can be paged took at most this many bytes, wherever they were.
    seconds: float = 0
    why_not: str = ""  # This gives the reason if the processes cannot page.


class Attributes(Message):
    """These values go into the trial's record. Keys that begin with "hpsearch:" are not shown to the user."""

    values: dict[str, Any]


class Progress(Message):
    """This message shows that the trial is alive, and how far it has come."""

    epoch: int = 0
    epochs: int = 0
    step: int = 0
    done: float = 0  # This part of the whole trial is done, from 0 to 1.
    seconds: float = 0  # The steps so far took this long.
    seconds_left: float = 0  # This assumes that the trial trains to its end. It is 0 while unknown.
    peak: int = 0
    loaders: int = 0


class Resumed(Message):
    step: int
    precision: Precision | None = None


class Checkpointed(Message):
    step: int
    fold: int = 0  # An objective may train several models, each from step 0.


class Suggest(Message):
    """The trial asks for a conditional parameter's value."""

    name: str
    distribution: dict[str, Any]  # These are the arguments of Optuna's suggest_* method.
    kind: Literal["int", "float", "categorical"]

    @property
    def first(self) -> Any:
        """Return the first or lowest value, for use where there is no sampler."""
        return self.distribution["choices"][0] if self.kind == "categorical" else self.distribution["low"]


class Verdict(StrEnum):
    CONTINUE = "continue"
    PAUSE = "pause"
    STOP = "stop"


class Report(Message):
    """The trial reports an intermediate value, and asks for a Verdict."""

    step: int
    value: float
    last_step: int | None = None


class Logged(Message):
    """This message adds a point to each of the trial's curves."""

    step: int
    values: dict[str, float]


class StudyCall(Message):
    """The trial asks the worker to call a method for `trial.study`. The methods are in storage/proxy.py."""

    method: str
    arguments: list[Any]


class Footprint(Message):
    """The amounts are bytes. Activations are given for each of several micro-batches, by name."""

    weights: int
    gradients: int
    optimizer: int
    activations: dict[str, int]
    longest: str  # These words name the example that needs the most memory.


class Finished(Message):
    outcome: Literal["complete", "pruned", "paused", "diverged", "does_not_fit"]
    value: float | list[float] | None = None
    model: Path | None = None
    reason: str = ""
    result: dict[str, Any] = Field(default_factory=dict)  # Jobs other than a study's trials return this.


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
    room: int | None = None  # The process could have had this many bytes, given its neighbours.
    requested: int = 0  # An allocation of this many bytes was refused.
    peak: int | None = None  # This is the peak since it was last taken.
    # If paging gave up, this much memory would do; 0 means the level below is full.
    needed: int | None = None
    coupling: Coupling | None = None  # This coupling makes a split inexact.

    @classmethod
    def of_death(cls, code: int) -> Self:
        """Stand in for the last message of a process that ended with this exit code."""
        if code == -signal.SIGKILL:
            return cls(fault=Fault.KILLED, error="SIGKILL, perhaps from the kernel's OOM killer")
        return cls(
            fault=Fault.CRASHED, error=signal.strsignal(-code) or "" if code < 0 else f"exit code {code}"
        )
