"""One epoch of the plain loop under a memory limit, with each peer's remedy."""

import re
import signal
import tempfile
import time
from collections.abc import Callable

import torch

from benchmarks.peers import plain
from hpsearch.memory import process
from hpsearch.training.step.optimizers import make_optimizer


class _TimeIsUp(BaseException):
    """Not an Exception, which a peer would take for a failed attempt."""


def _time_is_up(*_: object) -> None:
    raise _TimeIsUp


def accelerate(data: str, params: dict, device: str, limit: int, allowed: int) -> dict:
    from accelerate.utils import find_executable_batch_size

    examples, tried = plain.read_csv(data), []

    @find_executable_batch_size(starting_batch_size=params["batch_size"])
    def train(batch_size: int) -> None:
        tried.append(batch_size)
        list(plain.Trainer(examples, params | {"batch_size": batch_size}, device, "fp32").epoch())

    return _under(limit, allowed, train, examples, params, device) | {
        "batch_size": tried[-1],
        "restarts": len(tried) - 1,
    }


def lightning(data: str, params: dict, device: str, limit: int, allowed: int) -> dict:
    import lightning as pl
    from lightning.pytorch.tuner import Tuner

    examples = plain.read_csv(data)

    class Module(pl.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.batch_size, self.model = params["batch_size"], plain.CNN(params, classes=4)

        def train_dataloader(self) -> torch.utils.data.DataLoader:
            return plain.loader(examples, self.batch_size)

        def training_step(self, batch: list) -> torch.Tensor:
            return self.model.loss(*batch)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return make_optimizer(self.model, params)

    def train() -> None:
        Tuner(trainer).scale_batch_size(module, mode="binsearch", max_val=params["batch_size"])
        trainer.fit(module)

    module = Module()
    with tempfile.TemporaryDirectory() as folder:
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
        trainer = pl.Trainer(accelerator=device, devices=1, max_epochs=1, default_root_dir=folder, **quiet)
        return _under(limit, allowed, train, examples, params, device) | {"batch_size": module.batch_size}


def _under(
    limit: int, allowed: int, train: Callable[[], None], examples: list, params: dict, device: str
) -> dict:
    """The limit is counted as ours is: beyond a runtime that has taken a step. `allowed` is in seconds."""
    torch.manual_seed(0)
    torch.backends.mkldnn.enabled = False  # neither peer knows oneDNN's errors for OOMs
    list(plain.Trainer(examples[:4], params, device, "fp32").epoch())
    if device == "cuda":
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + limit) / total)
    else:
        process.trim()
        process.limit_data(process.data_size() + limit)
    began, end = time.perf_counter(), "finished"
    signal.signal(signal.SIGALRM, _time_is_up)
    signal.alarm(allowed)
    try:
        train()
    except _TimeIsUp:
        end = "was stopped"
    except (RuntimeError, MemoryError) as error:
        process.limit_data(None)
        if not isinstance(error, MemoryError) and not re.search(
            "memory|bad_alloc|No executable batch", str(error)
        ):
            raise
        end = "died"
    signal.alarm(0)
    process.limit_data(None)
    return {"end": end, "seconds": time.perf_counter() - began}
