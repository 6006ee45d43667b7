"""Turning an exception into a report for the worker."""

import traceback
from contextlib import suppress
from pathlib import Path

from hpsearch.errors import HpsearchError
from hpsearch.files import is_disk_full
from hpsearch.memory.oom import Sign, classify, requested_bytes
from hpsearch.messages import Device, Failed, Fault
from hpsearch.trial.runtime import DeviceUnavailable, Runtime
from hpsearch.units import format_size

_PACKAGE = str(Path(__file__).parents[1])


def report(error: BaseException, device: Device, runtime: Runtime | None) -> Failed:
    fault, room = _fault(error, device), None
    if fault is Fault.BAD_INPUT:
        return Failed(fault=fault, error=str(error))
    if fault in (Fault.OUT_OF_MEMORY, Fault.AMBIGUOUS):
        room = 0  # if the device cannot even say, somebody else has it
        with suppress(RuntimeError):
            room = runtime.room() if runtime else 0
    first_line = next(iter(str(error).strip().splitlines()), "")
    text = f"{type(error).__name__}: {first_line}".removesuffix(": ")
    if fault in (Fault.OUT_OF_MEMORY, Fault.OUT_OF_HOST_MEMORY) and requested_bytes(error):
        text = f"{format_size(requested_bytes(error))} more was refused"
    return Failed(
        fault=fault,
        error=text,
        traceback=_traceback(error),
        room=room,
        requested=requested_bytes(error),
    )


def _fault(error: BaseException, device: Device) -> Fault:
    match classify(error):
        case Sign.HOST if device.kind != "cpu":
            return Fault.OUT_OF_HOST_MEMORY
        case Sign.HOST | Sign.DEVICE | Sign.DEVICE_FATAL:
            return Fault.OUT_OF_MEMORY
        case Sign.AMBIGUOUS:
            return Fault.AMBIGUOUS
        case Sign.CONTEXT_LOST:
            return Fault.DEVICE_LOST
    if is_disk_full(error):
        return Fault.DISK_FULL
    if "busy or unavailable" in str(error):  # a GPU in exclusive mode, held by another process
        return Fault.OUT_OF_MEMORY
    if isinstance(error, DeviceUnavailable):
        return Fault.NO_DEVICE
    return Fault.BAD_INPUT if isinstance(error, HpsearchError) else Fault.BUG


def _traceback(error: BaseException) -> str:
    """From the first frame that is not ours, so that a user sees their own code first."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((_PACKAGE, "<frozen")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__))
