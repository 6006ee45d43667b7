"""Printing results, and the commands to type next."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import typer

from hpsearch.errors import Signalled
from hpsearch.paths import DEFAULT_WORKDIR
from hpsearch.util.text import for_terminal


def show(text: str) -> None:
    typer.echo(for_terminal(text))


def tell(text: str) -> None:
    with suppress(OSError):
        typer.echo(for_terminal(text), err=True)


def command(words: list[str], workdir: Path, storage: str | None) -> str:
    """A command that finds the same study."""
    options = []
    if workdir != Path(os.environ.get("HPSEARCH_WORKDIR", DEFAULT_WORKDIR)):
        options += ["--workdir", str(workdir)]
    if storage and storage != os.environ.get("HPSEARCH_STORAGE"):
        options += ["--storage", storage]  # never one with a password: that has moved to the environment
    return shlex.join(["hpsearch", *words, *options])


@contextmanager
def exit_on_signal(advice: str) -> Iterator[None]:
    try:
        yield
    except Signalled as signalled:
        tell(f"Interrupted. {advice}".strip())
        raise typer.Exit(signalled.exit_code) from None
    except KeyboardInterrupt:
        os._exit(130)  # the second Ctrl-C: wait for no thread
