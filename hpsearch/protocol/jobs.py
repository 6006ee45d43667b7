"""What a worker sends to a trial process: a job, then replies and commands."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from hpsearch.config.data import TargetKind
from hpsearch.config.space import Decoded, Parameter
from hpsearch.config.study import Direction, Precision, StudyConfig
from hpsearch.paths import StudyFolder
from hpsearch.util.ledger import Ledger
from hpsearch.util.seeds import derive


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
    memory: int = 0  # of a GPU: all that its workers have between them
    takes_more: bool = False  # workers, for as long as that makes the search faster


class Coupling(Message):
    """How a task's examples affect one another, as measured. By default, they do not."""

    cause: str = ""  # in words
    in_training: bool = False
    in_validation: bool = False
    in_buffers: bool = False
    moving: list[str] | None = None  # frozen parameters and large buffers that a forward pass changes
    fewest: int = 1  # examples that it can take at once
    advice: str = ""  # if it looks like a mistake
    draws: str = ""  # These random numbers would be others if a step were cut otherwise.


class Paging(Message):
    """How a process that is paged from its start is to go about it."""

    FOR_GOOD: ClassVar[float] = 1e9

    patience: float = 0  # For this many seconds memory must be ample before the pager steps aside.
    reserve: float | None = None  # This part of the memory is kept free, if not the device's usual part.


class MemoryFindings(Message):
    """What is known of a trial's memory. It outlives the process. Budgets are in positions."""

    coupling: Coupling | None = None
    comparisons: int = 0  # ways of measuring that which did not fit
    most_compared: int = 64  # examples, in the second part of that
    fits: int = 0
    fails: int | None = None
    failed_elsewhere: int | None = None  # in a trial that seemed no larger
    attempts: int = 0  # of a probe that is not finished
    train: int | None = None  # smaller budgets to start from, after a process was lost
    validation: int | None = None
    regrow_after: int = 10  # steps without an OOM before a budget grows
    most_loaders: int | None = None
    paging: Paging | None = None


class Description(Message):
    """All that a worker knows of a task or an objective."""

    parameters: dict[str, Parameter]
    size_parameters: list[str]
    training_parameters: list[str] = []  # those that our loop reads: none, if the loop is the user's own
    metric: str
    direction: Direction
    further_goals: dict[str, Direction] = {}  # by name, if a trial has several values
    examples_per_epoch: int | None = None  # unless the study says
    labels: list[str] = []
    target: TargetKind = "class"
    target_facts: dict[str, Any] = {}  # what that learned from the training data
    alphabet: str | None = None
    flanks: tuple[str, str] = ("", "")
    data_fingerprint: str = ""
    sources: dict[str, str] = {}  # digests of the user's code, by file
    contents: dict[str, str] = {}  # digests of the data in the libraries' objects that a script hands over
    prepared: str = ""  # the name of the cache that a task's `prepare` filled
    environment: dict[str, str] = {}  # The code sets these as it is imported, which is too late for CUDA.
    packages: dict[str, str] = {}
    summary: str = ""
    warnings: list[str] = []

    @property
    def goals(self) -> dict[str, Direction]:
        return {self.metric: self.direction} | self.further_goals

    @property
    def signs(self) -> list[int]:
        return [-1 if direction == "maximize" else 1 for direction in self.goals.values()]

    @property
    def sign(self) -> int:
        """A value times this is lower when it is better."""
        return -1 if self.direction == "maximize" else 1


def goal_fields(names: list[str], directions: list[Direction]) -> dict[str, Any]:
    """Those of the Description of a loop that is the user's own."""
    names = names or (["value"] if len(directions) == 1 else [f"value_{i}" for i in range(len(directions))])
    (metric, direction), *further = zip(names, directions, strict=True)
    return {"metric": metric, "direction": direction, "further_goals": dict(further)}


class Job(Message):
    """Each kind of job names the function that does it in a trial's process.

    That gets the job, a `Reporter` and, if it holds the device, a `Runtime`. It returns the last message.
    A worker makes jobs too, so the module of a job's class must not import PyTorch.
    """

    function: ClassVar[str]
    holds_device: ClassVar[bool] = False
    runs_users_loop: ClassVar[bool] = False  # Such a job needs Optuna, and has escorts that page it.

    config: StudyConfig
    cache: Path
    device: Device

    @property
    def environment(self) -> dict[str, str]:
        """Its process must have these variables from its start."""
        return {}


class Describe(Job):
    sources: dict[str, str] = {}  # These are the digests of a stored study's code.
    prepared: str | None = None  # That study's cache serves, if the code and the settings are still its own.


class DescribeTask(Describe):
    function = "hpsearch.trial.describe:describe_task"


class DescribeObjective(Describe):
    function = "hpsearch.trial.describe:describe_objective"


class SupervisedJob(Job):
    """One that climbs the ladder when its process is lost."""

    holds_device = True

    description: Description
    params: Decoded
    folder: Path
    study_folder: Path | None = None  # for what trials share
    number: int = 0
    lease_generation: int = 1
    precision: Precision | None = None
    findings: MemoryFindings = MemoryFindings()
    largest_step: int = 2**31 - 1  # of a report, as the database can hold it
    shows_life: bool = True  # regularly, so that silence means a hang

    @property
    def environment(self) -> dict[str, str]:
        return self.description.environment

    @property
    def seed(self) -> int:
        return derive(self.config.seed, self.number)

    @property
    def run_id(self) -> str:
        return f"{self.study_folder.name if self.study_folder else 'study'}-{self.number}"

    @property
    def ledger(self) -> Ledger | None:
        """Of the files that the user's code reads in a study."""
        if not (self.study_folder and (self.config.code or self.config.command)):
            return None
        return Ledger(StudyFolder(self.study_folder).inputs, self.cache.parent)


class Train(SupervisedJob):
    function = "hpsearch.training.loop:train"


class RunObjective(SupervisedJob):
    function = "hpsearch.trial.user_loops.objective:run_objective"
    runs_users_loop = True

    shows_life: bool = False


class RunCommand(RunObjective):
    function = "hpsearch.trial.user_loops.command:run_command"
    holds_device = False  # The command has all of it.


class Reply(Message):
    value: Any = None


class Cores(Message):
    """The trial's number of threads from now on, as workers come to its device or leave."""

    count: int


class Stop(Message):
    pass
