"""These errors are shown to the user as one line, without a traceback."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path

is_for_a_shell = False  # The command line sets this. Otherwise advice is reworded for Python.


class HpsearchError(Exception):
    """The run cannot go on."""

    exit_code = 1


class InputError(HpsearchError):
    """A file, option or name that the user gave is wrong."""

    exit_code = 2


class StudyError(InputError):
    """No trial can run, whatever its parameters, until the user has mended the study."""


class SearchInsideTrial(Exception):
    """Importing the user's file in a trial process would start a search of its own."""


class Signalled(KeyboardInterrupt):
    """A signal ended the run, after its trials were checkpointed."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.exit_code = 128 + number


def nearest(name: str, known: Iterable[str]) -> str:
    """Suggest the known name that is closest to an unknown one, or else list them all."""
    options = sorted(known)
    if close := difflib.get_close_matches(name.lower(), options, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(options)}" if options else "there are none"


def users_traceback(error: BaseException) -> str:
    """Format the traceback from the first frame that is not ours, so that users see their own code first."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((str(Path(__file__).parent), "<frozen")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__))
