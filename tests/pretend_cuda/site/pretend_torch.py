"""`torch.cuda` on top of backend.cpp. It uses private parts of torch."""

import ctypes
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from pretend_cards import Account, visible


class State(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.POINTER(Account)) for name in ("accounts", "own")),
        *((name, ctypes.c_int64) for name in ("count", "total", "allowed", "allocated", "peak")),
        *((name, ctypes.c_char_p) for name in ("failing", "failure", "log")),
    ]


_install = ctypes.CDLL(os.environ["PRETEND_CUDA_BACKEND"]).install
_install.restype = ctypes.POINTER(State)
state = _install().contents
_started_in = []  # the process


def start():
    if _started_in:
        if _started_in != [os.getpid()]:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
        return
    if not visible():
        raise RuntimeError("No CUDA GPUs are available")
    card = visible()[0]
    accounts, own = card.open_account()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(accounts))  # tensors are freed until the very end
    state.accounts = accounts
    state.own, state.count = ctypes.pointer(own), 32
    state.total, state.allowed = card.total - card.desktop, card.total
    if card.failing:
        fail(*card.failing)
    _started_in.append(os.getpid())


def fail(operations, message):
    """From now on, in this process."""
    state.failing, state.failure = operations.encode(), message.encode()


@contextmanager
def logged():
    """Yields a list, which then has ("launch", "copy" or "wait", the operation) for what was done inside."""
    entries = []
    with tempfile.NamedTemporaryFile() as file:
        state.log = file.name.encode()
        try:
            yield entries
        finally:
            state.log = None
        entries += [tuple(line.split()) for line in Path(file.name).read_text().splitlines()]


def _properties(index=0):
    card = visible()[index]
    name = "Pretend GPU" + " MIG 1g" * card.uuid.startswith("MIG-")
    return SimpleNamespace(
        name=name, uuid=card.uuid[4:], total_memory=card.total, major=card.capability, minor=0
    )


def _free_and_total():
    start()
    return visible()[0].total - visible()[0].used(), visible()[0].total


def amend_torch(torch):
    vars(torch.cuda).update(
        init=start,
        _lazy_init=start,
        is_initialized=lambda: bool(_started_in),
        is_available=lambda: bool(visible()),
        device_count=lambda: len(visible()),
        current_device=lambda: 0,
        _exchange_device=lambda index: 0,
        _maybe_exchange_device=lambda index: 0,
        get_device_properties=_properties,
        get_device_capability=lambda device=0: (_properties().major, 0),
        is_bf16_supported=lambda including_emulation=True: including_emulation or _properties().major >= 8,
        default_generators=(torch.Generator(),),  # unused: random operations draw from the CPU's
        get_rng_state=lambda device=0: torch.get_rng_state(),
        set_rng_state=lambda saved, device=0: torch.set_rng_state(saved),
        is_current_stream_capturing=lambda: False,
        synchronize=lambda device=0: torch.zeros((), device="cuda").item(),
        mem_get_info=_free_and_total,
        memory_reserved=lambda device=0: state.allocated * (device == 0),
        max_memory_reserved=lambda: state.peak,
        reset_peak_memory_stats=lambda: setattr(state, "peak", state.allocated),
        set_per_process_memory_fraction=lambda part: setattr(
            state, "allowed", int(part * visible()[0].total)
        ),
        memory_stats=dict,
        empty_cache=lambda: None,
    )
    torch.autograd.set_multithreading_enabled(False)  # a device's thread would use streams
