"""Trials need Linux, whose limits on memory and ways with processes they rely on."""

import sys

from hpsearch.errors import HpsearchError


def require_linux(what: str, otherwise: str = "") -> None:
    """Called before anything is changed, and before a module that only Linux has is imported."""
    if sys.platform != "linux":
        raise HpsearchError(f"{what} needs Linux; on Windows use WSL, on macOS a container{otherwise}")
