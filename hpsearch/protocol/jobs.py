"""A worker sends these messages to a trial's process: first a job, then replies and commands."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from hpsearch.config.space import Decoded, Parameter
from hpsearch.config.study import Direction, Precision, StudyConfig
from hpsearch.data_options import TargetKind
from hpsearch.paths import StudyFolder
from hpsearch.util.ledger import Ledger
from hpsearch.util.seeds import derive


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Device(Message):
    """A device is one worker's part of a GPU or of the CPU, or several such parts that serve one trial."""

    kind: Literal["cpu", "cuda"]
    label: str  # This is "cpu", "cuda:2" or "cuda:2+3", numbered as the user counts.
    name: str
    selector: str = ""  # This value of CUDA_VISIBLE_DEVICES shows its GPUs alone.
    capacity: int  # A trial may allocate this many bytes when nobody else is there.
    share: int = 1  # This many workers share the device.
    threads: int = 1
    memory: int = 0  # A GPU's workers have this many bytes between them.
    takes_more: bool = False  # Workers are added for as long as that makes the search faster.
    ranks: int = 1  # It has this many parts, and the amounts above are those of each.

    def joined(self, *others: "Device") -> "Device":
        """Return a device of all their parts, each of which has what the smallest has."""
        if not others:
            return self
        parts = (self, *others)
        least = {key: min(getattr(part, key) for part in parts) for key in ("capacity", "threads", "memory")}
        together = {
            "label": "+".join([self.label, *(other.label.removeprefix("cuda:") for other in others)]),
            "selector": ",".join(part.selector for part in parts if part.selector),
            "ranks": sum(part.ranks for part in parts),
        }
        return self.model_copy(update=least | together | {"takes_more": False})


class Coupling(Message):
    """This records how a task's examples were measured to affect one another. By default, they do not."""

    cause: str = ""  # The cause is given in words.
    in_training: bool = False
    in_validation: bool = False
    in_buffers: bool = False
    moving: list[str] | None = None  # A forward pass changes these frozen parameters and large buffers.
    fewest: int = 1  # The model needs at least this many examples at once.
    advice: str = ""  # There is advice if the coupling looks like a mistake.
    draws: str = ""  # These random draws would differ if a step were cut differently.


class MustStayWhole(Exception):
    """A split batch was seen to give another answer."""

    def __init__(self, coupling: Coupling) -> None:
        super().__init__(coupling.cause)
        self.coupling = coupling


class Paging(Message):
    """These settings apply to a process that is paged from its start."""

    FOR_GOOD: ClassVar[float] = 1e9

    patience: float = 0  # For this many seconds memory must be ample before the pager steps aside.
    reserve: float | None = None  # This part of the memory is kept free, if not the device's usual part.


class MemoryFindings(Message):
    """These findings about a trial's memory outlive its process. Budgets are in positions."""

    coupling: Coupling | None = None
    comparisons: int = 0  # This many ways of measuring the coupling did not fit.
    most_compared: int = 64  # That measurement's second part compares at most this many examples at once.
    fits: int = 0
    fails: int | None = None
    failed_elsewhere: int | None = None  # This budget failed in a trial that seemed no larger.
    attempts: int = 0  # An unfinished probe has made this many attempts.
    train: int | None = None  # After a process was lost, the next starts from these smaller budgets.
    validation: int | None = None
    regrow_after: int = 10  # A budget grows after this many steps without an OOM.
    most_loaders: int | None = None
    paging: Paging | None = None


class Description(Message):
    """A description is all that a worker knows of a task or an objective."""

    parameters: dict[str, Parameter]
    size_parameters: list[str]
    training_parameters: list[str] = []  # Our loop reads these. A loop of the user's own has none.
    metric: str
    direction: Direction
    further_goals: dict[str, Direction] = {}  # A trial with several values has these too, by name.
    examples_per_epoch: int | None = None  # The study's own setting overrides this.
    validate_every: int | None = None  # This is set for a task that is counted in steps.
    labels: list[str] = []
    target: TargetKind = "class"
    target_facts: dict[str, Any] = {}  # The target learned these from the training data.
    alphabet: str | None = None
    flanks: tuple[str, str] = ("", "")
    data_fingerprint: str = ""
    sources: dict[str, str] = {}  # These are the digests of the user's code, by file.
    contents: dict[str, str] = {}  # These are digests of the data in library objects that a script passes.
    prepared: str = ""  # This names the cache that a task's `prepare` filled.
    environment: dict[str, str] = {}  # The code sets these as it is imported, which is too late for CUDA.
    packages: dict[str, str] = {}
    summary: str = ""
    warnings: list[str] = []

    @property
    def length(self) -> str:
        """Name the parameter that says how long a task trains."""
        return "steps" if self.validate_every else "epochs"

    def epochs_in(self, length: int) -> int:
        return -(-length // (self.validate_every or 1))

    @property
    def goals(self) -> dict[str, Direction]:
        return {self.metric: self.direction} | self.further_goals

    @property
    def signs(self) -> list[int]:
        return [-1 if direction == "maximize" else 1 for direction in self.goals.values()]

    @property
    def sign(self) -> int:
        """Return the factor that makes a better value the lower one."""
        return -1 if self.direction == "maximize" else 1


def goal_fields(names: list[str], directions: list[Direction]) -> dict[str, Any]:
    """Return the Description's fields for the goals of a loop that is the user's own."""
    names = names or (["value"] if len(directions) == 1 else [f"value_{i}" for i in range(len(directions))])
    (metric, direction), *further = zip(names, directions, strict=True)
    return {"metric": metric, "direction": direction, "further_goals": dict(further)}


class Job(Message):
    """Each kind of job names the function that does it in a trial's process.

    The function gets the job, a `Reporter` and, if the job holds the device, a `Runtime`. It returns the last
    message. A worker makes jobs too, so the module of a job's class must not import PyTorch.
    """

    function: ClassVar[str]
    holds_device: ClassVar[bool] = False
    forks_ranks: ClassVar[bool] = False  # The function is called in a process for each part of the device.
    runs_users_loop: ClassVar[bool] = False  # Such a job needs Optuna, and has escorts that page it.

    config: StudyConfig
    cache: Path
    device: Device

    @property
    def environment(self) -> dict[str, str]:
        """Return the variables that the job's process must have from its start."""
        return {}


class Describe(Job):
    sources: dict[str, str] = {}  # These are the digests of a stored study's code.
    prepared: str | None = None  # That study's cache is used if the code and settings are unchanged.


class DescribeTask(Describe):
    function = "hpsearch.trial.describe:describe_task"


class DescribeObjective(Describe):
    function = "hpsearch.trial.describe:describe_objective"


class SupervisedJob(Job):
    """Such a job climbs the ladder when its process is lost."""

    holds_device = True

    description: Description
    params: Decoded
    folder: Path
    study_folder: Path | None = None  # The study's trials keep what they share here.
    number: int = 0
    repeat: int = 0  # These parameters have been trained this many times before.
    lease_generation: int = 1
    precision: Precision | None = None
    findings: MemoryFindings = MemoryFindings()
    largest_step: int = 2**31 - 1  # The database cannot hold a report with a larger step.
    shows_life: bool = True  # The job sends regular signs of life, so silence means a hang.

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
        """Return the ledger of the files that the user's code reads in a study, if there is one."""
        if not (self.study_folder and (self.config.code or self.config.command)):
            return None
        return Ledger(StudyFolder(self.study_folder).inputs, self.cache.parent)


class Train(SupervisedJob):
    function = "hpsearch.training.loop:train"
    forks_ranks = True


class RunObjective(SupervisedJob):
    function = "hpsearch.trial.user_loops.objective:run_objective"
    runs_users_loop = True

    shows_life: bool = False


class RunCommand(RunObjective):
    function = "hpsearch.trial.user_loops.command:run_command"
    holds_device = False  # The command has the whole device.


class Reply(Message):
    value: Any = None


class Cores(Message):
    """The trial is to use this many threads from now on, as workers have joined or left its device."""

    count: int


class Stop(Message):
    SECONDS: ClassVar[int] = 25  # A trial has this long to write a checkpoint; Slurm kills after 30.
