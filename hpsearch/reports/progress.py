"""A run's progress goes to standard error, as a live display on a terminal and as plain lines elsewhere."""

import copy
import sys
import threading
import time
from contextlib import suppress
from typing import Self

from optuna.trial import FrozenTrial
from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hpsearch.protocol.jobs import Device
from hpsearch.reports import wording
from hpsearch.search.curves import epochs_done
from hpsearch.storage.definition import Definition
from hpsearch.storage.ranking import Ranking
from hpsearch.storage.recent import Older, Recent
from hpsearch.util.text import for_terminal
from hpsearch.util.units import format_duration
from hpsearch.worker.listener import Activity, Listener

_LOG_SECONDS = 30  # A log gets a progress line after this long a silence.


class TerminalListener(Listener):
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self._bars: dict[str, tuple[str, str, float]] = {}  # A bar has a name, a detail and the part done.
        self._logged = self._began = time.monotonic()
        self._definition: Definition | None = None
        self._trials: list[FrozenTrial] = []
        self._older = Older()
        self._done_before: float | None = None
        self._deadline: float | None = None
        self._live = None
        if console.is_terminal and not console.is_dumb_terminal:
            self._live = Live(
                console=console,
                get_renderable=self._screen,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()

    def say(self, text: str) -> None:
        with self._lock, suppress(OSError):  # The terminal may have hung up, but the run must still end well.
            if self._live:
                self._live.console.print(Text(for_terminal(text)), soft_wrap=True)
            else:
                print(for_terminal(text), file=sys.stderr, flush=True)
            self._logged = time.monotonic()

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.say(f"warning: {text}")

    def reading(self, what: str, done: int, total: int) -> None:
        self._show("reading", (what, f"{done / total:.0%}", done / total) if done < total else None)

    def working(self, worker: str, activity: Activity | None) -> None:
        self._show("reading", None)
        if activity is None:
            return self._show(worker, None)
        trial = "" if activity.trial is None else f" trial {activity.trial}"
        self._show(worker, (worker.split()[0] + trial, activity.text, activity.done))

    def opened(self, definition: Definition, devices: list[Device], deadline: float | None) -> None:
        self._definition, self._deadline, self._began = definition, deadline, time.monotonic()
        self.say(wording.opening(definition, devices))
        for warning in definition.description.warnings:
            self.warn(warning)

    def trials_changed(self, definition: Definition, recent: Recent) -> None:
        self._definition, self._trials, self._older = definition, recent.trials, copy.copy(recent.older)
        if self._done_before is None:
            self._done_before = self._done() or 0

    def finished(self, definition: Definition, trial: FrozenTrial) -> None:
        self.say(wording.trial_line(definition, trial))
        if not self._live:
            self.say(f"  {self._overall()}")

    def _show(self, key: str, bar: tuple[str, str, float] | None) -> None:
        if bar is None:
            self._bars.pop(key, None)
            return
        self._bars[key] = bar
        if not self._live and time.monotonic() - self._logged > _LOG_SECONDS:
            self.say("  " + "; ".join(f"{what}: {detail}" for what, detail, _ in list(self._bars.values())))

    def _overall(self) -> str:
        assert self._definition
        done, total = self._older.count + wording.finished_count(self._trials), self._definition.total_trials
        parts = [f"{done}/{total} trials" if total else f"{done} finished"]
        if paused := wording.paused_count(self._trials):
            parts.append(f"{paused} paused")
        parts += filter(None, [wording.epochs_spent(self._definition, self._trials, self._older.epochs)])
        ranking = Ranking(self._trials, self._definition)
        for best in ranking.trials[:1]:
            text = wording.best(self._definition, ranking)
            parts.append(
                text if self._definition.description.further_goals else f"best {text} (trial {best.number})"
            )
        if (left := self._seconds_left()) is not None:
            parts.append(f"about {format_duration(left)} left")
        return ", ".join(parts)

    def _done(self) -> float | None:
        """Return the part of the study's trials or epochs that is done, or None if it has no such total."""
        assert self._definition
        definition, trials, parts = self._definition, self._trials, []
        if definition.total_trials:
            running = sum(bar[2] for bar in list(self._bars.values()))
            settled = self._older.count + wording.finished_count(trials) + wording.paused_count(trials)
            parts.append((settled + running) / definition.total_trials)
        if definition.total_epochs:
            parts.append((self._older.epochs + epochs_done(trials, definition)) / definition.total_epochs)
        return max(parts, default=None)

    def _seconds_left(self) -> float | None:
        now, done = time.monotonic(), self._done()
        estimates = [max(self._deadline - now, 0)] if self._deadline else []
        if done and done >= 1:
            return None
        if done and (made := done - (self._done_before or 0)) > 0.002:
            estimates.append((now - self._began) * (1 - done) / made)
        return min(estimates, default=None)

    def _screen(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        for what, detail, done in list(self._bars.values()):
            grid.add_row(Text(for_terminal(what)), ProgressBar(1, done, width=24), Text(detail))
        if self._definition:
            behind = self._done()
            grid.add_row(
                Text("study", "bold"),
                ProgressBar(None if behind is None else 1, behind or 0, width=24),
                Text(for_terminal(self._overall())),
            )
        return grid
