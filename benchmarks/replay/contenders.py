"""The searches that are compared, behind one interface, and the workers that they run on."""

import heapq
import logging
import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import optuna
from optuna.trial import TrialState

from benchmarks.replay.problems import Problem, Training
from hpsearch.config.space import Parameter
from hpsearch.config.study import StudyConfig
from hpsearch.protocol.events import PACE, Verdict
from hpsearch.protocol.jobs import Description
from hpsearch.search.curves import Curve
from hpsearch.search.sampling.chooser import Chooser
from hpsearch.search.scheduling import pruning
from hpsearch.search.scheduling.scheduler import MOST_PAUSED, Next, StudyView
from hpsearch.storage.definition import Definition


@dataclass(frozen=True)
class Budget:
    trials: int | None = None
    epochs: int | None = None
    seconds: float | None = None


@dataclass
class Run:
    handle: Any
    training: Training
    epoch: int = 0

    @property
    def loss(self) -> float:
        return float(self.training.losses[self.epoch - 1])

    @property
    def best(self) -> float:
        return float(self.training.losses[: self.epoch].min())

    @property
    def is_over(self) -> bool:
        return self.epoch == len(self.training.losses) or not math.isfinite(self.loss)


class Contender:
    def __init__(self, problem: Problem, budget: Budget, seed: int) -> None:
        self.problem, self.budget, self.seed = problem, budget, seed
        self.best, self.epochs, self.now = math.inf, 0, 0.0

    def take(self) -> Run | None:
        """What a free worker does next."""
        raise NotImplementedError

    def report(self, run: Run) -> bool:
        """Whether the worker goes on with it."""
        raise NotImplementedError

    def search(self, workers: int) -> None:
        """Epochs end in the order of their times, until nothing runs or the budget is spent."""
        busy: list[tuple[float, int, Run]] = []

        def train(run: Run) -> None:
            if self.epochs < (self.budget.epochs or math.inf):
                self.epochs += 1
                heapq.heappush(busy, (self.now + run.training.epoch_seconds, self.epochs, run))

        while True:
            while (
                len(busy) < workers
                and self.epochs < (self.budget.epochs or math.inf)
                and (new := self.take())
            ):
                train(new)
            if not busy or busy[0][0] > (self.budget.seconds or math.inf):
                return
            self.now, _, run = heapq.heappop(busy)
            run.epoch += 1
            if self.report(run):
                train(run)


class Hpsearch(Contender):
    """Its result is that of a complete trial, since only those keep their weights."""

    def __init__(self, problem: Problem, budget: Budget, seed: int, **keys: Any) -> None:
        super().__init__(problem, budget, seed)
        totals = {"trials": budget.trials, "total_epochs": budget.epochs, "timeout": budget.seconds}
        config = StudyConfig(name="replay", task="replay:Task", seed=seed, **totals, **keys)
        parameters = {
            name: Parameter.of(setting).model_copy(update={"first": problem.guess.get(name)})
            for name, setting in (problem.space | {"epochs": problem.epochs}).items()
        }
        facts = {
            "size_parameters": [],
            "training_parameters": ["epochs"],
            "metric": "loss",
            "direction": "minimize",
        }
        self.definition = Definition.create(config, Description(parameters=parameters, **facts))
        self.scheduler = pruning.scheduler(self.definition)
        self.storage = optuna.storages.InMemoryStorage()
        self.study_id = self.storage.create_new_study([optuna.study.StudyDirection.MINIMIZE])
        self.curves: dict[int, Curve] = {}
        self.runs: dict[int, Run] = {}

    def take(self) -> Run | None:
        for curve in self.scheduler.surplus(self._view(), MOST_PAUSED):
            self._end(curve.trial.number, "pruned", TrialState.PRUNED)
        chosen = self.scheduler.next(self._view())
        if chosen is Next.NOTHING:
            return None
        if isinstance(chosen, Curve):
            number = chosen.trial.number
        else:
            chooser = Chooser(self.storage, self.study_id, self.definition, list(self.curves.values()), 0)
            trial = chooser.begin()
            number = trial.number
            self.runs[number] = Run(
                number, self.problem.train(chooser.fill(trial, self.scheduler.time_left(self._view())))
            )
        self._note(number)
        return self.runs[number]

    def report(self, run: Run) -> bool:
        number = run.handle
        self.storage.set_trial_system_attr(
            number, PACE, {"done": run.epoch, "step_seconds": run.training.epoch_seconds}
        )
        if not math.isfinite(run.loss):
            return self._end(number, "diverged", TrialState.PRUNED)
        self.storage.set_trial_intermediate_value(number, run.epoch, run.loss)
        if run.is_over:
            self.best = min(self.best, run.best)
            return self._end(number, "complete", TrialState.COMPLETE, [run.best])
        verdict = self.scheduler.judge(self._note(number), self._view())
        if verdict is Verdict.STOP:
            return self._end(number, "pruned", TrialState.PRUNED, [run.best])
        if verdict is Verdict.PAUSE:
            self._note(number, is_paused=True)
        return verdict is Verdict.CONTINUE

    def _note(self, number: int, is_paused: bool = False) -> Curve:
        self.curves[number] = Curve(self.storage.get_trial(number), self.definition, is_paused)
        return self.curves[number]

    def _end(self, number: int, outcome: str, state: TrialState, values: list[float] | None = None) -> bool:
        self.storage.set_trial_user_attr(number, "outcome", outcome)
        self.storage.set_trial_state_values(number, state, values)
        self._note(number)
        return False

    def _view(self) -> StudyView:
        given = self.budget.seconds or math.inf
        return StudyView(self.definition, lambda _: list(self.curves.values()), given - self.now, given)


class Optuna(Contender):
    """TPE and a pruner, with their defaults. Its result is the best loss of any epoch, finished or not."""

    def __init__(self, problem: Problem, budget: Budget, seed: int, hyperband: bool = False) -> None:
        super().__init__(problem, budget, seed)
        pruner = (
            optuna.pruners.HyperbandPruner(1, problem.epochs) if hyperband else optuna.pruners.MedianPruner()
        )
        self.study = optuna.create_study(
            study_name=f"replay {seed}", sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner
        )
        self.begun = 0

    def take(self) -> Run | None:
        if self.begun == self.budget.trials:
            return None
        self.begun += 1
        trial = self.study.ask()
        drawn = {
            name: (trial.suggest_int if isinstance(setting["low"], int) else trial.suggest_float)(
                name, **setting
            )
            for name, setting in self.problem.space.items()
        }
        return Run(trial, self.problem.train(drawn))

    def report(self, run: Run) -> bool:
        if math.isfinite(run.loss):
            self.best = min(self.best, run.loss)
            run.handle.report(run.loss, run.epoch)
        if run.is_over and math.isfinite(run.loss):
            self.study.tell(run.handle, run.best)
        elif run.is_over or run.handle.should_prune():
            self.study.tell(run.handle, state=TrialState.PRUNED)
        else:
            return True
        return False


class SyneTune(Contender):
    """Its ASHA, with its defaults. Its result is as Optuna's."""

    def __init__(self, problem: Problem, budget: Budget, seed: int) -> None:
        logging.getLogger("syne_tune").setLevel(logging.ERROR)
        from syne_tune import config_space
        from syne_tune.optimizer.baselines import ASHA

        super().__init__(problem, budget, seed)
        kinds = {(True, True): config_space.lograndint, (True, False): config_space.randint}
        kinds |= {(False, True): config_space.loguniform, (False, False): config_space.uniform}
        space = {
            name: kinds[isinstance(setting["low"], int), setting.get("log", False)](
                setting["low"], setting["high"]
            )
            for name, setting in problem.space.items()
        }
        self.asha = ASHA(space, metric="loss", time_attr="epoch", max_t=problem.epochs, random_seed=seed)
        self.begun = 0

    def take(self) -> Run | None:
        from syne_tune.backend.trial_status import Trial

        if self.begun == self.budget.trials:
            return None
        self.begun += 1
        trial = Trial(self.begun, self.asha.suggest().config, datetime.now())
        self.asha.on_trial_add(trial)
        return Run(trial, self.problem.train(trial.config))

    def report(self, run: Run) -> bool:
        if not math.isfinite(run.loss):
            return False
        self.best = min(self.best, run.loss)
        return self.asha.on_trial_result(run.handle, {"loss": run.loss, "epoch": run.epoch}) == "CONTINUE"
