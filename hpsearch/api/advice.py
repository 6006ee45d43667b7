"""Messages give their advice as command lines. This module rewords it for those who call from Python."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from optuna.trial import FrozenTrial

from hpsearch import errors
from hpsearch.reports.progress import TerminalListener
from hpsearch.storage.definition import Definition
from hpsearch.storage.status import Status, status_of

_NAME = r"((?:'[^']*'|\"'\")+|[^\s;,:]+)"  # `shlex.quote` wrote it.
_OPTIONS = "devices|memory-limit|start-method|workdir|storage|top|trial|seeds|data"
_REWORDINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    rf"(?:hpsearch run )?--name NEW --from {_NAME}": lambda found: f"name='NEW', start_from={_name(found)}",
    rf"hpsearch logs {_NAME} (\d+)": lambda found: f"print(hpsearch.load({_name(found)}).log({found[2]}))",
    rf"hpsearch worker {_NAME}": lambda found: f"hpsearch.work({_name(found)})",
    r"hpsearch retry": "hpsearch.work(retry=True)",
    r"hpsearch refit --seeds (\d+)": r"result.refit(seeds=\1)",
    r"hpsearch (refit|export)": r"result.\1",
    r"hpsearch trials|hpsearch status --json": "result.table()",
    r"hpsearch run": "hpsearch.run",
    r"run the same command again": "call hpsearch.run again",
    r"--set KEY=PATH": "overrides={KEY: PATH}",
    r"^--set ": "overrides: ",
    r"(?m)^  --set ": "  ",
    r"--name NEW": "name='NEW'",
    r"--from ": "start_from=",
    r"--devices (\d+|cpu)\b": r"devices='\1'",
    r"--start-method spawn": "start_method='spawn'",
    r"--top (\d+)": r"top=\1",
    rf"(?<![\w/-])--({_OPTIONS})(?![\w=-])": lambda found: found[1].replace("-", "_"),
}


def _name(found: re.Match[str]) -> str:
    return repr(shlex.split(found[1])[0])


def worded(text: str) -> str:
    """Reword the text, up to any traceback, which is the user's own."""
    ours, *theirs = text.partition("Traceback (most recent call last)")
    for pattern, wording in () if errors.is_for_a_shell else _REWORDINGS.items():
        ours = re.sub(pattern, wording, ours)
    return "".join([ours, *theirs])


@contextmanager
def in_errors() -> Iterator[None]:
    try:
        yield
    except errors.HpsearchError as error:
        error.args = (worded(str(error)),)
        raise


class Progress(TerminalListener):
    """In Python, a failed trial's traceback is shown at once, unless another failed in the same place."""

    def __init__(self) -> None:
        super().__init__()
        self._places: set[tuple[str, ...]] = set()

    def say(self, text: str) -> None:
        super().say(worded(text))

    def finished(self, definition: Definition, trial: FrozenTrial) -> None:
        trace = trial.user_attrs.get("traceback", "") if status_of(trial) == Status.ERROR else ""
        if (
            trace
            and not errors.is_for_a_shell
            and (place := tuple(re.findall(r'File ".*', trace))) not in self._places
        ):
            self._places.add(place)
            super().say(trace.rstrip())
        super().finished(definition, trial)
