"""`torch.cuda` on top of backend.cpp. It uses private parts of torch."""

import ctypes
import os
import re
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from pretend_cards import Account, visible


class State(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.POINTER(Account)) for name in ("accounts", "own")),
        *((name, ctypes.c_int64) for name in ("count", "total", "allowed", "allocated", "peak")),
        *((name, ctypes.c_int64) for name in ("stream", "awaited", "launches", "copies")),
        *((name, ctypes.c_char_p) for name in ("failing", "failure", "log")),
    ]


_backend = ctypes.PyDLL(os.environ["PRETEND_CUDA_BACKEND"])
_backend.install.restype = ctypes.POINTER(State)
state = _backend.install().contents
_LAUNCHES_IN_A_COPY = 20  # A copy that nothing waits for is over after so many.
_started_in = []  # the process
at_the_start = {}  # CUDA reads its settings from the environment once.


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
    if fraction := re.search(
        r"per_process_memory_fraction:([\d.]+)", os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "")
    ):
        state.allowed = int(float(fraction[1]) * card.total)
    if card.failing:
        fail(*card.failing)
    _started_in.append(os.getpid())
    at_the_start.update(os.environ)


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


class Stream:
    """The first is the default one, on which all is done at once."""

    def __init__(self, device=None):
        self.number, self.awaited = len(_streams), -1
        _streams.append(self)

    def wait_event(self, event):
        event.synchronize()

    def wait_stream(self, other):
        if other.number:
            other.synchronize()
        else:
            self.awaited = state.launches
            state.awaited = _streams[state.stream].awaited

    def synchronize(self):
        _backend.finish_copies(ctypes.c_int64(self.number), ctypes.c_int64(state.copies))


class Event:
    def __init__(self, enable_timing=False):
        self.is_timed = enable_timing

    def record(self):
        self.stream, self.copies, self.launches, self.is_over = (
            state.stream,
            state.copies,
            state.launches,
            False,
        )

    def synchronize(self):
        _backend.finish_copies(ctypes.c_int64(self.stream), ctypes.c_int64(self.copies))
        self.is_over = True

    def query(self):
        if state.launches > self.launches + _LAUNCHES_IN_A_COPY:
            self.synchronize()
        return self.is_over

    def elapsed_time(self, later):
        assert self.is_timed and later.is_timed and later.is_over
        return float(later.copies - self.copies)


_streams = []
Stream()


@contextmanager
def _on(stream):
    before = _streams[state.stream]
    state.stream, state.awaited = stream.number, stream.awaited
    try:
        yield
    finally:
        state.stream, state.awaited = before.number, before.awaited


def _synchronize(device=0):
    import torch

    for stream in _streams:
        stream.synchronize()
    torch.zeros((), device="cuda").item()


def _register(address, size, flags):
    assert flags & 2, "Only memory that is mapped can be addressed by kernels."
    if visible()[0].maps_host_memory:
        _backend.pin(ctypes.c_void_p(address), ctypes.c_size_t(size))
    return 0


_CUDART = SimpleNamespace(
    cudaHostRegister=_register, cudaHostUnregister=lambda address: _backend.unpin(ctypes.c_void_p(address))
)


def _properties(index=0):
    card = visible()[index]
    name = "Pretend GPU" + " MIG 1g" * card.uuid.startswith("MIG-")
    return SimpleNamespace(
        name=name, uuid=card.uuid[4:], total_memory=card.total, major=card.capability, minor=0
    )


def _free_and_total(device=0):
    start()
    if state.failing == b"" and b"assert" in state.failure:  # Such an error lasts, and every call gives it.
        raise RuntimeError(state.failure.decode())
    return visible()[0].total - visible()[0].used(), visible()[0].total


def _as_cudnn(torch, recurrent):
    """It makes a state for its dropout, and under any autocast computes in fp16."""

    def run(inputs, first, weights, has_biases, layers, dropout, is_training, *rest):
        if not inputs.is_cuda or not isinstance(has_biases, bool):
            return recurrent(inputs, first, weights, has_biases, layers, dropout, is_training, *rest)
        if dropout and is_training:
            torch._cudnn_init_dropout_state(dropout, True, 0, dtype=torch.uint8, device="cuda")
        on_the_host = torch.utils._pytree.tree_map(lambda one: one.float().cpu(), (inputs, first, weights))
        results = recurrent(*on_the_host, has_biases, layers, dropout, is_training, *rest)
        dtype = torch.float16 if torch.is_autocast_enabled("cuda") else inputs.dtype
        return tuple(result.to("cuda", dtype) for result in results)

    return run


def _teach_cudnn(torch):
    def dropout_state(dropout, *_, **__):
        assert dropout > 0, "dropout must be nonzero; otherwise call set_no_dropout"
        return torch.zeros(1, dtype=torch.uint8, device="cuda")

    _kept.append(torch.library.Library("aten", "IMPL"))
    _kept[-1].impl("_cudnn_init_dropout_state", dropout_state, "CUDA")
    torch._VF.lstm, torch._VF.gru = _as_cudnn(torch, torch._VF.lstm), _as_cudnn(torch, torch._VF.gru)


class _Nccl:
    """It goes by gloo, and insists on what NCCL does: dense tensors on the GPU, and a GPU for each rank."""

    Options = SimpleNamespace

    def __init__(self, store, rank, size, options):
        import torch.distributed as dist

        store.set(f"card {rank}", visible()[0].uuid)
        assert len({store.get(f"card {other}") for other in range(size)}) == size, "Duplicate GPU detected"
        own = dist.ProcessGroupGloo._Options()
        own._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        gloo = dist.ProcessGroupGloo(store, rank, size, own)
        self.broadcast, self.reduce = (
            partial(self._by_the_host, one) for one in (gloo.broadcast, gloo.reduce)
        )

    def _by_the_host(self, collective, tensors):
        (tensor,) = tensors
        assert tensor.is_cuda and tensor.is_contiguous()
        collective([copy := tensor.cpu()]).wait()
        tensor.copy_(copy)
        return SimpleNamespace(wait=lambda: True)


_kept, cached = [], SimpleNamespace(times_the_hosts_was_emptied=0)


def amend_torch(torch):
    def empty_host_cache():
        cached.times_the_hosts_was_emptied += 1

    torch._C._host_emptyCache = empty_host_cache
    _teach_cudnn(torch)

    def new_storage(kind, *size, device="cpu", **keys):
        if torch.device(device).type != "cuda":
            return torch._C.StorageBase.__new__(kind, *size, device=device, **keys)
        with torch._C._DisableTorchDispatch():  # A real one is allocated outside any operation too.
            return torch.empty(size or 0, dtype=torch.uint8, device=device).untyped_storage()

    torch.UntypedStorage.__new__ = new_storage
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
        synchronize=_synchronize,
        Stream=Stream,
        Event=Event,
        stream=_on,
        current_stream=lambda device=0: _streams[state.stream],
        default_stream=lambda device=0: _streams[0],
        cudart=lambda: _CUDART,
        _is_in_bad_fork=lambda: _started_in not in ([], [os.getpid()]),
        memory_allocated=lambda device=0: state.allocated,
        get_per_process_memory_fraction=lambda device=0: state.allowed / visible()[0].total,
        mem_get_info=_free_and_total,
        memory_reserved=lambda device=0: state.allocated * (getattr(device, "index", device) == 0),
        max_memory_allocated=lambda device=0: state.peak,
        max_memory_reserved=lambda: max(state.peak, state.allowed),  # The cache grows while there is room.
        reset_peak_memory_stats=lambda: setattr(state, "peak", state.allocated),
        set_per_process_memory_fraction=lambda part: setattr(
            state, "allowed", int(part * visible()[0].total)
        ),
        memory_stats=dict,
        empty_cache=lambda: None,
    )
    torch.distributed.ProcessGroupNCCL = _Nccl
    torch.autograd.set_multithreading_enabled(False)  # a device's thread would use streams
