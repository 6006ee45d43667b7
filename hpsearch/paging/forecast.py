"""This module forecasts each page's next use. Steps repeat, so each operation has a twin a step earlier."""

from collections.abc import Hashable, Sequence

from hpsearch.paging.page import Page

HORIZON = 64  # A page is fetched at most this many operations ahead.
_FEWEST_CALLS, _MOST_CALLS = 2**11, 2**17  # The history's length stays between these.
_BYTES_OF_A_CALL = 500


class Call:
    """A call is one run of an operation."""

    __slots__ = ("gaps", "given", "is_brief", "need", "operation", "serials", "time", "twin_gaps")

    def __init__(self, time: int, operation: Hashable, inputs: Sequence[Page]) -> None:
        self.time, self.operation = time, operation
        self.is_brief = False
        self.serials = [page.serial for page in inputs]
        self.given = sum(page.size for page in inputs)
        self.need = 0  # The call allocates this many bytes: first as foreseen, and afterwards as seen.
        # Each input and result has the time until its next use, negated if it was freed instead.
        self.gaps: list[int] = []
        self.twin_gaps: Sequence[int] = ()


class Forecast:
    def __init__(self) -> None:
        self.now = 0
        self.memory = 0  # The history may take about this many bytes.
        self._calls: dict[int, Call] = {}
        self._twin = -1  # This is the time of the latest call's twin, if it had one.
        self._times: dict[int, int] = {}  # Each context was last seen at this time.

    def begin(self, operation: Hashable, inputs: Sequence[Page]) -> Call:
        before = self._calls.get(self.now)
        context = hash((before.operation if before else None, operation))
        self.now += 1
        call = self._calls[self.now] = Call(self.now, operation, inputs)
        while len(self._calls) > min(max(self.memory // _BYTES_OF_A_CALL, _FEWEST_CALLS), _MOST_CALLS):
            del self._calls[self.now - len(self._calls) + 1]
        if twin := self._twin_of(call, inputs, context):
            call.twin_gaps = twin.gaps
            call.need = twin.need * call.given // twin.given if twin.given else twin.need
        else:
            call.need = max((page.size for page in inputs), default=0)
        self._twin, self._times[context] = twin.time if twin else -1, self.now
        for page in inputs:
            page.times[context] = self.now
            self.use(call, page)
        return call

    def use(self, call: Call, page: Page) -> None:
        """Note that the page is the call's next input or result."""
        self._note(page, call.time - page.last_use)
        index = len(call.gaps)
        call.gaps.append(0)
        gap = call.twin_gaps[index] if index < len(call.twin_gaps) else 0
        page.place, page.last_use = (call.gaps, index), call.time
        page.next_use, page.will_be_used = call.time + abs(gap), gap > 0

    def free(self, page: Page) -> None:
        self._note(page, page.last_use - self.now - 1)

    def distance(self, page: Page) -> int:
        """Return the time until the page's next use, or since its last use if there is no forecast."""
        return page.next_use - self.now if page.next_use > self.now else self.now - page.last_use

    def next_long_call(self) -> int:
        """Return the time of the next operation that is long enough to fetch a page during it."""
        ahead = 1
        while (call := self._calls.get(self._twin + ahead)) and call.is_brief and ahead < HORIZON:
            ahead += 1
        return self.now + ahead

    def _twin_of(self, call: Call, inputs: Sequence[Page], context: int) -> Call | None:
        twin = self._calls.get(self._twin + 1)
        # Layers repeat too, but only the true twin had the same weights, or whatever else has outlived it.
        if (
            twin
            and twin.operation is call.operation
            and len(twin.serials) == len(inputs)
            and all(
                page.born >= twin.time or page.serial == serial
                for page, serial in zip(inputs, twin.serials, strict=True)
            )
        ):
            return twin
        times = [page.times[context] for page in inputs if context in page.times]
        return self._calls.get(min(times, default=self._times.get(context, 0)))

    def _note(self, page: Page, gap: int) -> None:
        if page.place:
            gaps, index = page.place
            gaps[index] = gap
