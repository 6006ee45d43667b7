"""How a trial ends, and where its record goes."""

import threading
from pathlib import Path
from typing import Any, NamedTuple

from hpsearch.messages import (
    Report,
    Suggest,
)
from hpsearch.search.history import History


class Ending(NamedTuple):
    outcome: str
    value: float | None = None
    model: Path | None = None
    reason: str = ""
    result: dict[str, Any] | None = None


class HandOver(Exception):
    def __init__(self, needs: int) -> None:
        self.needs = needs


class Lost(Exception):
    """The trial is no longer this worker's."""


class Keeper:
    """Where a trial's record goes. This one keeps it in memory, for work outside a study."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.lost = threading.Event()

    def save(self) -> None:
        pass

    def report(self, report: Report) -> bool:
        """Whether to prune."""
        return False

    def suggest(self, request: Suggest) -> Any:
        """Its first or lowest value."""
        offered = request.distribution
        return offered["choices"][0] if request.kind == "categorical" else offered["low"]

    def largest_peer(self) -> int:
        return 0
