"""The searches that are compared, behind one interface, and the workers that they run on."""

import heapq
import logging
import math
import random
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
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
from hpsearch.storage.leases import START_SECONDS
from hpsearch.storage.ranking import Ranking
from hpsearch.storage.recent import Recent
from hpsearch.storage.status import Turn


@dataclass(frozen=True)
class Budget:
    trials: int | None = None
    epochs: int | None = None
    seconds: float | None = None
    start_seconds: float = 0  # It takes this long to begin or resume a trial.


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
        self.epochs, self.now, self.workers = 0, 0.0, 1
        self.seen = math.inf  # This is the best loss of any epoch of any trial.
        self.handed = math.inf  # This is the loss of the trial that the tool names as its best.

    def take(self) -> Run | None:
        """What a free worker does next."""
        raise NotImplementedError

    def report(self, run: Run) -> bool:
        """Whether the worker goes on with it."""
        raise NotImplementedError

    def search(self, workers: int) -> None:
        """Epochs end in the order of their times, until nothing runs or the budget is spent."""
        busy: list[tuple[float, int, Run]] = []
        self.workers = workers

        def train(run: Run, delay: float = 0) -> None:
            if self.epochs < (self.budget.epochs or math.inf):
                self.epochs += 1
                heapq.heappush(busy, (self.now + delay + run.training.epoch_seconds, self.epochs, run))

        while True:
            while (
                len(busy) < workers
                and self.epochs < (self.budget.epochs or math.inf)
                and (new := self.take())
            ):
                train(new, self.budget.start_seconds)
            if not busy or busy[0][0] > (self.budget.seconds or math.inf):
                return
            self.now, _, run = heapq.heappop(busy)
            run.epoch += 1
            self.seen = min(self.seen, run.loss if math.isfinite(run.loss) else math.inf)
            if self.report(run):
                train(run)


class Hpsearch(Contender):
    """It hands over only a complete trial, since only those keep their weights."""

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
        self._recent = Recent()

    @property
    def ranking(self) -> Ranking:
        return Ranking([curve.trial for curve in self.curves.values()], self.definition)

    def take(self) -> Run | None:
        view = self._view()
        chosen = self.scheduler.next(view)
        for curve in self.scheduler.surplus(view, MOST_PAUSED):
            if curve is not chosen:
                self._end(curve.trial.number, "pruned", TrialState.PRUNED)
        if chosen is Next.NOTHING:
            return None
        if isinstance(chosen, Curve):
            number = chosen.trial.number
        else:
            trials = [curve.trial for curve in self.curves.values()]
            chooser = Chooser(
                self.storage, self.study_id, self.definition, trials, view.read(None), view.older, 0
            )
            trial = chooser.repeat(chosen) if isinstance(chosen, Turn) else chooser.begin()
            number, params = trial.number, trial.params or chooser.fill(trial, view.seconds_for_a_draw)
            self.runs[number] = Run(number, self.problem.train(params))
            self.storage.set_trial_system_attr(number, START_SECONDS, self.budget.start_seconds)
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
            self.handed = min(self.handed, run.best)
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
        @cache
        def read(_: TrialState | None) -> list[Curve]:
            trials = [curve.trial for curve in self.curves.values()]
            unsettled = {trial.number for trial in trials if trial.state == TrialState.RUNNING}
            self._recent.update(trials, unsettled, self.definition)
            return [self.curves[trial.number] for trial in self._recent.trials]

        given = self.budget.seconds or math.inf
        return StudyView(self.definition, read, self._recent.older, given - self.now, given, self.workers)


class Optuna(Contender):
    """TPE and a pruner, with their defaults. Its `best_trial` is a complete one."""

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
            run.handle.report(run.loss, run.epoch)
        if run.is_over and math.isfinite(run.loss):
            self.study.tell(run.handle, run.best)
            self.handed = min(self.handed, run.best)
        elif run.is_over or run.handle.should_prune():
            self.study.tell(run.handle, state=TrialState.PRUNED)
        else:
            return True
        return False


class SyneTune(Contender):
    """Its ASHA with its defaults, which draws at random or with CQR. It names the best epoch of any trial."""

    def __init__(self, problem: Problem, budget: Budget, seed: int, method: str = "ASHA") -> None:
        logging.getLogger("syne_tune").setLevel(logging.ERROR)
        from syne_tune import config_space
        from syne_tune.optimizer import baselines

        super().__init__(problem, budget, seed)
        np.random.seed(seed)  # CQR draws from NumPy's own generator.
        kinds = {(True, True): config_space.lograndint, (True, False): config_space.randint}
        kinds |= {(False, True): config_space.loguniform, (False, False): config_space.uniform}
        space = {
            name: kinds[isinstance(setting["low"], int), setting.get("log", False)](
                setting["low"], setting["high"]
            )
            for name, setting in problem.space.items()
        }
        self.asha = getattr(baselines, method)(
            space, metric="loss", time_attr="epoch", max_t=problem.epochs, random_seed=seed
        )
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
        self.handed = self.seen
        return self.asha.on_trial_result(run.handle, {"loss": run.loss, "epoch": run.epoch}) == "CONTINUE"


class PriorBand(Contender):
    """NePS's PriorBand with its defaults, and the middle of the space as a prior of low confidence.

    A promoted trial goes on from its last epoch. It names the best of the results that it was told.
    """

    def __init__(self, problem: Problem, budget: Budget, seed: int) -> None:
        import neps
        import torch

        super().__init__(problem, budget, seed)
        for seed_with in (random.seed, np.random.seed, torch.manual_seed):
            seed_with(seed)
        space = {"epoch": neps.HPOInteger(1, problem.epochs, is_fidelity=True)}
        for name, setting in problem.space.items():
            low, high, is_log = setting["low"], setting["high"], setting.get("log", False)
            middle = math.sqrt(low * high) if is_log else (low + high) / 2
            kind, prior = (
                (neps.HPOInteger, round(middle)) if isinstance(low, int) else (neps.HPOFloat, middle)
            )
            space[name] = kind(low, high, log=is_log, prior=prior, prior_confidence="low")
        self.band = neps.AskAndTell(neps.algorithms.priorband(neps.SearchSpace(space)))
        self.runs: dict[str, Run] = {}
        self.begun = 0

    def take(self) -> Run | None:
        trial = self.band.ask()
        if (run := self.runs.get(trial.metadata.previous_trial_id)) is None:
            if self.begun == self.budget.trials:
                return None
            self.begun += 1
            run = Run(trial, self.problem.train(trial.config))
        run.handle, self.runs[trial.id] = trial, run
        return run

    def report(self, run: Run) -> bool:
        if not run.is_over and run.epoch < run.handle.config["epoch"]:
            return True
        if math.isfinite(run.loss):
            self.handed = min(self.handed, run.best)
        self.band.tell(run.handle, run.best if math.isfinite(run.loss) else ArithmeticError("diverged"))
        return False
