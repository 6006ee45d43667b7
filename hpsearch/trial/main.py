"""A trial's process starts here. It does one job, and sends a last message that says how that ended."""

import atexit
import faulthandler
import pkgutil
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch

from hpsearch.devices.cpu import CpuRuntime, data_limit_of
from hpsearch.devices.cuda import CudaRuntime, DeviceUnavailable, UnstartedCuda
from hpsearch.devices.group import Group
from hpsearch.devices.runtime import Runtime
from hpsearch.errors import HpsearchError, StudyError, users_traceback
from hpsearch.memory import process
from hpsearch.memory.oom import BeyondPaging, ChildOutOfMemory, Sign, causes, classify, requested_bytes
from hpsearch.paging.check import CannotPage, pager_for
from hpsearch.protocol.channel import Channel
from hpsearch.protocol.events import Failed, Fault, Paused
from hpsearch.protocol.jobs import Device, Job, Message, MustStayWhole, SupervisedJob
from hpsearch.protocol.reporter import Reporter
from hpsearch.trial.link import Link
from hpsearch.trial.ranks import Ranks
from hpsearch.util.files import LockRefused, is_disk_full
from hpsearch.util.units import format_size


def main(connection: socket.socket) -> None:
    faulthandler.enable(all_threads=False)
    process.volunteer_for_oom_killer()
    channel = Channel(connection)
    job = channel.receive()
    assert isinstance(job, Job)
    runtime = None
    ranks = Ranks(job.device, partial(_help, job)) if job.forks_ranks and job.device.ranks > 1 else None
    link = Link(channel, lambda error: report_failure(error, job, runtime))
    link.listen()
    try:
        runtime = open_runtime(job, ranks.watched_for(link) if ranks else None)
        last = do(job, link, runtime)
    except BaseException as error:
        last = report_failure(error, job, runtime)
    if runtime and not job.runs_users_loop:  # Otherwise the escorts have reported the paging.
        link.send(runtime.paged())
    if not isinstance(last, Paused):  # After Paused the worker does not wait, so that is sent last.
        link.send(last)
    if job.runs_users_loop:
        _lift(runtime)
        # This is what Python does when it ends: pools of processes are closed, and trackers flush.
        for close in reversed(threading._threading_atexits):  # type: ignore[attr-defined]
            close()
        atexit._run_exitfuncs()
    if isinstance(last, Paused):
        link.send(last)


def _help(job: Job, reporter: Reporter, group: Group) -> None:
    """Do the job as a further rank. That returns only if it fails."""
    runtime = None
    try:
        runtime = open_runtime(job, group)
        do(job, reporter, runtime)
    except BaseException as error:
        failure = report_failure(error, job, runtime)
        if runtime:
            reporter.send(runtime.paged())
        reporter.send(failure)


def open_runtime(job: Job, group: Group | None = None) -> Runtime | None:
    if not job.holds_device:
        return None
    assert isinstance(job, SupervisedJob)
    most = torch.get_num_threads() if job.runs_users_loop else job.device.threads  # Its script may want few.
    torch.set_num_threads(min(job.device.threads, most))
    on_a_gpu = UnstartedCuda if job.runs_users_loop and job.device.ranks > 1 else CudaRuntime
    runtime = (on_a_gpu if job.device.kind == "cuda" else CpuRuntime)(job.device, job.folder)
    if group:
        runtime.group = group
        group.connect()
    if job.config.paging == "auto":
        try:
            runtime.pager = pager_for(job.device.kind, job.folder, data_limit_of(runtime))
        except CannotPage as error:
            runtime.why_no_pager = str(error)
    return runtime


def do(job: Job, reporter: Reporter, runtime: Runtime | None) -> Message:
    function: Callable[..., Message] = pkgutil.resolve_name(job.function)
    if runtime is None:
        return function(job, reporter)
    assert isinstance(job, SupervisedJob)
    runtime.warm_up()
    if job.findings.paging:
        runtime.page(job.findings.paging)
    return function(job, reporter, runtime)


def _lift(runtime: Runtime | None) -> None:
    """Lift a CPU's memory limit. A GPU is left alone, since it may be in no state to be asked anything."""
    if isinstance(runtime, CpuRuntime):
        runtime.lift()


def report_failure(error: BaseException, job: Job, runtime: Runtime | None) -> Failed:
    _lift(runtime)
    if isinstance(error, MustStayWhole):
        return Failed(fault=Fault.INEXACT_SPLIT, error=str(error), coupling=error.coupling)
    trace = users_traceback(error)
    error = _lasting_error(runtime) or error
    fault, room, peak = _fault(error, job.device), None, None
    verdict = next((one for one in causes(error) if isinstance(one, BeyondPaging)), None)
    if fault in (Fault.BAD_INPUT, Fault.BAD_STUDY):
        return Failed(fault=fault, error=str(error))
    if fault in (Fault.OUT_OF_MEMORY, Fault.AMBIGUOUS) and job.holds_device:
        room = None if verdict else 0  # A device that cannot even give its room is somebody else's.
        with suppress(RuntimeError):
            room, peak = (runtime.room(), runtime.take_peak()) if runtime else (0, None)
    first_line = next(iter(str(error).strip().splitlines()), "")
    kind = "in a process that it started" if isinstance(error, ChildOutOfMemory) else type(error).__name__
    text = f"{kind}: {first_line}".removesuffix(": ")
    if fault in (Fault.OUT_OF_MEMORY, Fault.OUT_OF_HOST_MEMORY) and requested_bytes(error):
        text = f"{format_size(requested_bytes(error))} more was refused"
    return Failed(
        fault=fault,
        error=str(verdict or text),
        needed=verdict.needed if verdict else None,
        traceback=trace,
        room=room,
        peak=peak,
        requested=requested_bytes(error),
    )


def _lasting_error(runtime: Runtime | None) -> Exception | None:
    """Ask the device for a kernel's lasting fault, which may have surfaced in a library's own words."""
    try:
        if runtime:
            runtime.room()
    except RuntimeError as error:
        return error if classify(error) in (Sign.CONTEXT_LOST, Sign.BROKEN) else None
    return None


def _fault(error: BaseException, device: Device) -> Fault:
    match classify(error):
        case Sign.HOST if device.kind != "cpu":
            return Fault.OUT_OF_HOST_MEMORY
        case Sign.HOST | Sign.DEVICE | Sign.DEVICE_FATAL:
            return Fault.OUT_OF_MEMORY
        case Sign.AMBIGUOUS:
            return Fault.AMBIGUOUS
        case Sign.KILLED:
            return Fault.KILLED
        case Sign.CONTEXT_LOST:
            return Fault.DEVICE_LOST
        case Sign.BROKEN:
            return Fault.BROKEN_DEVICE
        case Sign.UNSUITED:
            return Fault.UNSUITED_DEVICE
    if any(map(is_disk_full, causes(error))):
        return Fault.DISK_FULL
    if "busy or unavailable" in str(error):  # Another process holds a GPU in exclusive mode.
        return Fault.OUT_OF_MEMORY
    if isinstance(error, DeviceUnavailable):
        return Fault.NO_DEVICE
    if isinstance(error, StudyError | LockRefused):
        return Fault.BAD_STUDY
    return Fault.BAD_INPUT if isinstance(error, HpsearchError) else Fault.BUG
