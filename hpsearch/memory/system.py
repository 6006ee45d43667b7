"""Trials need Linux, since they rely on its memory limits and its handling of processes."""

import sys

from hpsearch.errors import HpsearchError


def require_linux(what: str, otherwise: str = "") -> None:
    """Refuse any other system. Call this before changing anything or importing a Linux-only module."""
    if sys.platform != "linux":
        raise HpsearchError(f"{what} needs Linux; on Windows use WSL, on macOS a container{otherwise}")
