"""This module prints results and messages, and ends a command after a signal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

from hpsearch.errors import Signalled
from hpsearch.util.text import for_terminal


def show(text: str) -> None:
    typer.echo(for_terminal(text))


def tell(text: str) -> None:
    with suppress(OSError):
        typer.echo(for_terminal(text), err=True)


@contextmanager
def exit_on_signal(advice: str) -> Iterator[None]:
    try:
        yield
    except Signalled as signalled:
        tell(f"Interrupted. {advice}".strip())
        raise typer.Exit(signalled.exit_code) from None
    except KeyboardInterrupt:
        os._exit(130)  # After the second Ctrl-C, no thread is waited for.
