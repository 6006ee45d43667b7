"""The ranks of a user's own loop share one trial. It stays in its own process, and they call it there.

A rank gets it through a fork, through `multiprocessing`, or by running the objective again as Lightning does.
"""

import os
import pickle
import random
import secrets
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from multiprocessing import AuthenticationError, connection, context, reduction
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import optuna

from hpsearch.config.references import handed_over, import_object
from hpsearch.optuna_adapter.remote import RemoteStudy, plain
from hpsearch.paging.interception import OWN_THREAD
from hpsearch.tasks.randomness import seed_generators
from hpsearch.trial.user_loops.escort.escort import Escort
from hpsearch.trial.user_loops.ranks import attempted, rank, result_of
from hpsearch.trial.user_loops.trial import Trial, TrialPaused
from hpsearch.util.forking import end_openmp_threads
from hpsearch.util.seeds import derive

_VARIABLE = "HPSEARCH_TRIAL"  # It has the trial's address, and the key to it.
_RUN_AGAIN = Path(__file__).parent / "escort" / "site" / "hpsearch_rank.py"
_OF_THE_FIRST_RANK = ("resume", "saved")


class SharedTrial:
    """This answers the ranks' calls in the trial's process."""

    def __init__(self, trial: Trial, seed: int) -> None:
        self._trial, self._seed, self._lock = trial, seed, threading.Lock()
        self._ending: BaseException | None = None  # A rank was told that the trial is to end in this way.
        address, key = secrets.token_hex(), secrets.token_hex()
        os.environ[_VARIABLE] = f"{address} {key}"
        self._listener = connection.Listener(f"\0{address}", backlog=64, authkey=key.encode())
        threading.Thread(target=self._accept, name=OWN_THREAD, daemon=True).start()
        reduction.ForkingPickler.register(Trial, lambda _: (_TrialOfARank, (self._seed_if_spawning(),)))
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        # Lightning starts its ranks by running the program again, which must not be ours or the search.
        sys.argv[:1] = [str(_RUN_AGAIN)]
        if not handed_over or {"lightning", "pytorch_lightning"}.intersection(sys.modules):
            sys.modules["__main__"].__spec__ = None

    def call(self, objective: Callable[[Trial], Any], trial: Trial) -> Any:
        """A launcher takes a rank that was pruned or paused for one that failed."""
        try:
            return objective(trial)
        except Exception as error:
            if self._ending:
                raise self._ending from error
            raise

    def _seed_if_spawning(self) -> int | None:
        """Each process gets other random numbers, as it would by itself, but the same after a restart."""
        if not context.get_spawning_popen():
            return None
        self._seed = derive(self._seed, "spawn")
        return self._seed

    def _before_fork(self) -> None:
        self._seed = derive(self._seed, "fork")
        end_openmp_threads()

    def _after_fork(self) -> None:
        random.seed(self._seed)  # A fork keeps the other generators.
        object.__setattr__(self._trial, "__class__", _TrialOfARank)
        # Nothing of the parent's may be finalised here.
        object.__setattr__(self._trial, "__dict__", {"_parents": vars(self._trial)})

    def _accept(self) -> None:
        while True:
            with suppress(OSError, EOFError, AuthenticationError):
                line = self._listener.accept()
                threading.Thread(target=self._serve, args=(line,), name=OWN_THREAD, daemon=True).start()

    def _serve(self, line: connection.Connection) -> None:
        with suppress(OSError, EOFError), line:
            while True:
                name, arguments, options = line.recv()
                with self._lock:
                    value, error = outcome = attempted(partial(self._answer, name, arguments, options))
                if isinstance(error, TrialPaused) or (name == "should_prune" and value):
                    self._ending = error or optuna.TrialPruned()
                line.send_bytes(pickle.dumps(outcome))

    def _answer(self, name: str, arguments: Any, options: dict[str, Any] | None) -> Any:
        found = attrgetter(name)(self._trial)
        return found if options is None else found(*arguments, **options)


class _TrialOfARank(Trial):
    """This has no state, and passes on every use of a member that it does not define itself."""

    def __init__(self, seed: int | None = None) -> None:
        if seed is not None:
            seed_generators(seed)

    def __reduce__(self) -> Any:
        return self._ask("__reduce__", (), {})

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") or name in vars(_TrialOfARank):
            return super().__getattribute__(name)
        if name in _OF_THE_FIRST_RANK and rank():
            return lambda *_, **__: None
        return self._method(name) if callable(getattr(Trial, name, None)) else self._ask(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._ask("__setattr__", (name, value), {})

    @cached_property
    def study(self) -> RemoteStudy:  # type: ignore[override]
        reporter: Any = SimpleNamespace(
            ask=self._method("_reporter.ask"), send=self._method("_reporter.send")
        )
        return RemoteStudy(self._job, reporter)

    def report(self, value: float, step: int) -> None:
        self._ask("report", (float(value), int(step)), {})

    def set_user_attr(self, key: str, value: Any) -> None:
        self._ask("set_user_attr", (key, plain(value)), {})

    def split_batch(self, batch_size: int, most: int | None = None) -> Any:
        split, orders = self._ask("split_batch", (batch_size, most), {}), self._ask("_escorts.orders")
        if orders.is_split and Escort.of_this_process:
            Escort.of_this_process.watch(orders)
        return split

    def _method(self, name: str) -> Callable[..., Any]:
        return lambda *arguments, **options: self._ask(name, arguments, options)

    def _ask(self, name: str, arguments: Any = (), options: dict[str, Any] | None = None) -> Any:
        """Call the trial's member of this name, or return it if `options` is None."""
        lines, caller = vars(self).setdefault("_lines", {}), (os.getpid(), threading.get_ident())
        if caller not in lines:
            address, key = os.environ[_VARIABLE].split()
            lines[caller] = connection.Client(f"\0{address}", authkey=key.encode())
        lines[caller].send_bytes(pickle.dumps((name, arguments, options)))
        return result_of(lines[caller].recv())


def run_again() -> None:
    """Run the objective as a further rank. It has the same parameters and seed as the first."""
    trial = _TrialOfARank()
    try:
        objective = import_object(trial._job.config.objective or "")
        seed_generators(trial._job.seed)
        objective(trial)
    except (optuna.TrialPruned, TrialPaused):
        pass
    except BaseException:  # The escort notes it. For an exit code, Lightning would kill the trial's process.
        sys.excepthook(*sys.exc_info())


reduction.ForkingPickler.register(_TrialOfARank, lambda _: (_TrialOfARank, ()))
