"""Where a supervised job's record goes."""

import threading
from typing import Any

from hpsearch.protocol.events import Report, Suggest
from hpsearch.storage.leases import History


class HandOver(Exception):
    def __init__(self, needs: int) -> None:
        self.needs = needs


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
