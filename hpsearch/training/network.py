"""A task's model on a device, in a precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from hpsearch.config.study import Precision
from hpsearch.errors import HpsearchError, InputError
from hpsearch.memory.oom import classify
from hpsearch.tasks import fast_paths
from hpsearch.tasks.task import Indices, Loss, Task
from hpsearch.training.batches import Batches, Forecast, Selection
from hpsearch.training.runtime import Runtime
from hpsearch.training.transfer import to_device, to_host
from hpsearch.util.seeds import derive

_FAST_PATH_SHARE = 32  # one layer's fast path may take this part of the limit


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "fp32")


def forbid_tf32() -> None:
    """Through both of PyTorch's interfaces, whose readers raise an error where the two disagree."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    for kernels in _with_a_precision():
        kernels.fp32_precision = "ieee"


def _with_a_precision() -> list[Any]:
    """The newer interface came with PyTorch 2.9."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return []
    return [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul]


def expect_varied_shapes(device: torch.device) -> None:
    """cuDNN's attention makes a plan for each new shape, which takes far longer than the other kernels do."""
    if device.type == "cuda":
        torch.backends.cuda.enable_cudnn_sdp(False)


@contextmanager
def exact_for_now(device: torch.device) -> Iterator[None]:
    """Without TF32. Afterwards all of CUDA's settings that we change are as they were."""
    if device.type != "cuda":
        yield
        return
    products, convolutions = "highest", True  # They are so, if only the newer interface was used.
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        convolutions = torch.backends.cudnn.allow_tf32
    precisions = [(kernels, kernels.fp32_precision) for kernels in _with_a_precision()]
    attention = torch.backends.cuda.cudnn_sdp_enabled()  # type: ignore[no-untyped-call]
    forbid_tf32()
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(products)
        torch.backends.cudnn.allow_tf32 = convolutions
        for kernels, precision in precisions:
            kernels.fp32_precision = precision
        torch.backends.cuda.enable_cudnn_sdp(attention)


def fast_path_allowance(runtime: Runtime, lean: bool) -> int:
    return 0 if lean else runtime.limit // _FAST_PATH_SHARE


def task_loss(task: Task, model: nn.Module, batch: Any) -> Loss:
    result = task.loss(model, batch)
    if not isinstance(result, tuple) or not isinstance(result[0], Tensor) or result[0].ndim:
        raise InputError(f"{type(task).__name__}.loss must return (the summed loss, how many were summed)")
    return Loss(*result)


class Network:
    """A `lean` micro-batch is one above the budget: it runs in whatever way takes the least memory."""

    def __init__(self, task: Task, model: nn.Module, runtime: Runtime, precision: Precision) -> None:
        self.task, self.runtime, self.precision = task, runtime, precision
        self.device = runtime.torch_device
        self.model = model.to(self.device)
        self.batches = Batches(task, runtime)
        self.logged: list[
            tuple[dict[str, tuple[float, float]], float]
        ] = []  # by micro-batch, with its weight
        self._needs_pairs = False

    @torch.no_grad()
    def evaluate(self, dataset: Any, indices: Indices, lean: bool = False) -> Loss:
        self.model.eval()
        with fast_paths.allowing(fast_path_allowance(self.runtime, lean)):
            loss = self.forward(dataset, indices, seeds=indices)
        self.batches.ready_the_next()
        return Loss(*to_host(loss))

    @torch.no_grad()
    def predict(self, dataset: Any, indices: Indices, lean: bool = False) -> Loss:
        """Outputs alone, in the form of `evaluate`."""

        def outputs(batch: Any) -> Loss:
            return Loss(torch.zeros(()), 1, self.task.predict(self.model, batch).cpu())

        self.model.eval()
        with fast_paths.allowing(fast_path_allowance(self.runtime, lean)):
            return self._call(outputs, dataset, indices, seeds=indices)

    def forward(self, dataset: Any, indices: Indices, seeds: Indices) -> Loss:
        task, outer = self.task, self.task._logged
        task._logged = None if outer is None else {}
        try:
            loss = self._call(lambda batch: task_loss(task, self.model, batch), dataset, indices, seeds)
        finally:
            own, task._logged = task._logged, outer
        if own:
            self.logged.append((own, float(torch.as_tensor(loss.weight).detach())))
        return loss

    def foresee(self, stage: str, following: Forecast) -> None:
        """Tell `batches` what it will be asked for, which is a pair where one example will not do."""

        def as_asked() -> Iterator[Selection]:
            for indices, seeds in following():
                copies = 2 if self._needs_pairs and len(indices) == 1 else 1
                yield indices.repeat(copies), seeds.repeat(copies)

        self.batches.expect(stage, as_asked)

    def abandon_step(self) -> None:
        """Undo what a failed micro-batch left behind."""

    @contextmanager
    def in_fp32(self) -> Iterator[None]:
        before, self.precision = self.precision, "fp32"
        try:
            with exact_for_now(self.device):
                yield
        finally:
            self.precision = before

    def _call(self, compute: Callable[[Any], Loss], dataset: Any, indices: Indices, seeds: Indices) -> Loss:
        """Some models cannot take one example, say for a `squeeze()`. They get it twice, at half weight."""

        def run(copies: int) -> Loss:
            self.runtime.refresh()
            batch = self.batches.take(dataset, indices.repeat(copies), seeds.repeat(copies))
            self.runtime.seed(derive(int(seeds[0]), "forward"))
            with autocast(self.device, self.precision):
                return compute(to_device(batch, self.device))

        if len(indices) > 1:
            return run(1)
        lone = None if self._needs_pairs else _unless_it_fails(lambda: run(1))
        if isinstance(lone, Loss) and (self.model.training or _has_rows(lone, 1)):
            return lone
        pair = _unless_it_fails(lambda: run(2))
        if isinstance(lone, Loss) and not (isinstance(pair, Loss) and _has_rows(pair, 2)):
            return lone
        if isinstance(pair, Exception):
            raise lone if isinstance(lone, Exception) else pair
        self._needs_pairs = True
        rows = (None if part is None else part[: len(part) // 2] for part in (pair.outputs, pair.targets))
        return Loss(pair.sum / 2, pair.weight / 2, *rows)


def _unless_it_fails(run: Callable[[], Loss]) -> Loss | Exception:
    try:
        return run()
    except Exception as error:
        if classify(error) or isinstance(error, HpsearchError):
            raise
        return error


def _has_rows(loss: Loss, count: int) -> bool:
    return not isinstance(loss.outputs, Tensor) or loss.outputs.shape[:1] == (count,)
