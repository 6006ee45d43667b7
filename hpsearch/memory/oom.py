"""This module finds what an exception says about memory."""

import errno
import re
from collections.abc import Iterator
from enum import Enum, auto


class Sign(Enum):
    DEVICE = auto()  # The accelerator's allocator refused, and the process can go on.
    DEVICE_FATAL = auto()  # The driver refused, and only a fresh process can be trusted.
    HOST = auto()
    AMBIGUOUS = auto()  # The cause is often memory and sometimes a bug, so a fresh process tries smaller.
    KILLED = auto()  # A rank was killed, which is usually chance.
    CONTEXT_LOST = auto()  # The cause is not memory, and the device is unusable in this process.
    BROKEN = auto()  # The cause is not memory, and the device is of no use to any process.
    UNSUITED = auto()  # The device cannot run this code, and perhaps cannot run any.


# The first row that matches decides.
MESSAGES = {
    "no kernel image is available": Sign.UNSUITED,
    "invalid device function": Sign.UNSUITED,
    "uncorrectable ECC error": Sign.BROKEN,
    "uncorrectable NVLink error": Sign.BROKEN,
    "launch timed out": Sign.UNSUITED,
    "device-side assert": Sign.CONTEXT_LOST,
    "illegal memory access": Sign.CONTEXT_LOST,
    "misaligned address": Sign.CONTEXT_LOST,
    "launch failure": Sign.CONTEXT_LOST,
    "CUDA driver error: out of memory": Sign.DEVICE_FATAL,
    "CUDA error: out of memory": Sign.DEVICE_FATAL,
    "HIP error: out of memory": Sign.DEVICE_FATAL,
    "hipErrorOutOfMemory": Sign.DEVICE_FATAL,
    "Triton Error [CUDA]: out of memory": Sign.DEVICE_FATAL,
    "Triton Error [HIP]:  Code: 2,": Sign.DEVICE_FATAL,
    "CUDA out of memory": Sign.DEVICE,
    # On a MIG slice, the allocator fails in asking NVML for the figures of its own message.
    "NVML_SUCCESS == r INTERNAL ASSERT FAILED": Sign.DEVICE,
    "nvmlInit_v2_() INTERNAL ASSERT FAILED": Sign.DEVICE,
    "HIP out of memory": Sign.DEVICE,
    "MPS backend out of memory": Sign.DEVICE,
    "Invalid buffer size": Sign.DEVICE,
    "XPU out of memory": Sign.DEVICE,
    "CUBLAS_STATUS_ALLOC_FAILED": Sign.DEVICE,
    "CUDNN_STATUS_ALLOC_FAILED": Sign.DEVICE,
    "CUFFT_ALLOC_FAILED": Sign.DEVICE,
    "CUSOLVER_STATUS_ALLOC_FAILED": Sign.DEVICE,
    # A kernel takes no tensor this large, so a smaller micro-batch helps as it does for memory.
    "must fit into 32-bit index math": Sign.DEVICE,
    "numeric_limits<int32_t>::max()": Sign.DEVICE,
    "less than INT_MAX elements": Sign.DEVICE,
    "batch size exceeds": Sign.DEVICE,
    "HIPBLAS_STATUS_ALLOC_FAILED": Sign.DEVICE,
    "rocblas_status_memory_error": Sign.DEVICE,
    "miopenStatusAllocFailed": Sign.DEVICE,
    "_DEVICE_ALLOCATION_FAILED": Sign.DEVICE,
    "_HOST_ALLOCATION_FAILED": Sign.HOST,
    "DefaultCPUAllocator: can't allocate memory": Sign.HOST,
    "DefaultCPUAllocator: not enough memory": Sign.HOST,
    "std::bad_alloc": Sign.HOST,
    "Cannot allocate memory": Sign.HOST,
    "FIND was unable to find an engine": Sign.AMBIGUOUS,
    "GET was unable to find an engine": Sign.AMBIGUOUS,
    "Unable to find a valid cuDNN algorithm": Sign.AMBIGUOUS,
    "CUDNN_STATUS_INTERNAL_ERROR": Sign.AMBIGUOUS,
    "CUDNN_STATUS_NOT_SUPPORTED": Sign.AMBIGUOUS,
    "CUDNN_STATUS_NOT_INITIALIZED": Sign.AMBIGUOUS,
    "CUDNN_STATUS_EXECUTION_FAILED": Sign.AMBIGUOUS,
    "CUBLAS_STATUS_NOT_INITIALIZED": Sign.AMBIGUOUS,
    "CUBLAS_STATUS_EXECUTION_FAILED": Sign.AMBIGUOUS,
    "invalid configuration argument": Sign.AMBIGUOUS,
    "miopenStatusUnknownError": Sign.AMBIGUOUS,
    "miopenStatusInternalError": Sign.AMBIGUOUS,
    "canUse32BitIndexMath": Sign.AMBIGUOUS,
    "could not create a primitive": Sign.AMBIGUOUS,
    "could not execute a primitive": Sign.AMBIGUOUS,
    "can't start new thread": Sign.AMBIGUOUS,
    "is killed by signal: Killed": Sign.AMBIGUOUS,
    "was terminated abruptly": Sign.AMBIGUOUS,  # A process of a pool has died.
    "SIGKILL(-9)": Sign.AMBIGUOUS,  # One of joblib's processes was killed.
    "(SIGKILL) received by PID": Sign.KILLED,  # torchrun says this, and torch.multiprocessing the next.
    "terminated with signal SIGKILL": Sign.KILLED,
}

# Other programs may also print these. Here too, the first row that matches decides.
_PRINTED = {
    # JAX, TensorFlow and Julia print these.
    r"RESOURCE_EXHAUSTED|OOM when allocating|Out of GPU memory": Sign.DEVICE,
    r"MemoryError|cannot allocate|out of memory|memory exhausted|failed to allocate": Sign.HOST,
    r"memory allocation of \d+ bytes failed": Sign.HOST,  # Rust prints this.
}

_SIGKILL = 9
_LOST_RANK = re.compile(r"gloo.*(by peer|Broken pipe)|NCCL.*remote process exited", re.DOTALL)
_REQUEST = re.compile(r"(?:[Tt]ried|[Uu]nable) to allocate ([\d.]+) ?(bytes|[KMGTP]iB)")
_UNITS = {"bytes": 1} | {f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGTP", 1)}


class ChildOutOfMemory(Exception):
    """A process that the trial started ran out of memory."""

    def __init__(self, sign: Sign, words: str) -> None:
        super().__init__(words)
        self.sign = sign


class Refused(MemoryError):
    """The device refused memory, and the user's code may have gone on without it."""


class BeyondPaging(Refused):
    """Paging did not make enough room. This is not a RuntimeError, which OOM handlers would swallow."""

    def __init__(self, reason: str, needed: int = 0) -> None:
        super().__init__(reason)
        self.needed = needed  # This many bytes on the device would do; 0 means that the level below is full.


def sign_in_output(output: str, exit_code: int) -> ChildOutOfMemory | None:
    """Look for a sign of memory trouble in the last lines of a process that failed."""
    for line in reversed(output.strip().splitlines()):
        printed = (sign for words, sign in _PRINTED.items() if re.search(words, line, re.IGNORECASE))
        if sign := _sign_in(line) or next(printed, None):
            return ChildOutOfMemory(sign, line.strip())
        if re.match(r"[\w.]+(Error|Exception): ", line) and not re.search("exit|unexpected pos ", line):
            break  # The process died of this error, whatever it survived before.
    is_killed = exit_code in (-_SIGKILL, 128 + _SIGKILL)
    return ChildOutOfMemory(Sign.AMBIGUOUS, "it got SIGKILL, perhaps for memory") if is_killed else None


def has_lost_a_rank(error: BaseException) -> bool:
    """Return whether the error says only that another rank of `torch.distributed` is gone."""
    return isinstance(error, RuntimeError) and bool(_LOST_RANK.search(str(error)))


def classify(error: BaseException) -> Sign | None:
    """Return what the error, or one that it was raised from, means; or None if it is no known sign."""
    return next(filter(None, map(_sign, causes(error))), None)


def requested_bytes(error: BaseException) -> int:
    """Return the size of the refused allocation, or 0 if the error does not say."""
    for link in causes(error):
        if match := _REQUEST.search(str(link)):
            return int(float(match[1]) * _UNITS[match[2]])
    return 0


def _sign_in(text: str) -> Sign | None:
    return next((sign for phrase, sign in MESSAGES.items() if phrase in text), None)


def _sign(error: BaseException) -> Sign | None:
    if isinstance(error, ChildOutOfMemory):
        return error.sign
    if isinstance(error, Refused):
        return Sign.DEVICE
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return Sign.HOST
    # Native code raises RuntimeError; a ValueError that quotes one of these messages is a bug.
    if not isinstance(error, RuntimeError):
        return None
    if sign := _sign_in(str(error)):
        return sign
    return Sign.DEVICE if any(kind.__name__ == "OutOfMemoryError" for kind in type(error).__mro__) else None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and those that it was raised from."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        # After a failed write, torch.save fails again in closing its file, and says only this.
        error = error.__cause__ or (error.__context__ if "unexpected pos " in str(error) else None)
