"""This runtime is the CPU in the user's own process, on any system. It sets no limit and tunes nothing."""

import gc
from pathlib import Path

import psutil

from hpsearch.config.study import Precision
from hpsearch.devices.runtime import Runtime
from hpsearch.memory.oom import Sign
from hpsearch.protocol.jobs import Device


class PlainRuntime(Runtime):
    ooms = (Sign.HOST, Sign.DEVICE)
    padding_slack = 1024

    def __init__(self, device: Device, folder: Path) -> None:
        super().__init__(device, folder)
        self.limit = psutil.virtual_memory().available  # This is not enforced, but sizes the fast paths.

    def fastest_precision(self) -> Precision:
        return "fp32"

    def mark_idle(self) -> None:
        pass

    def enforce(self, fraction: float = 1.0) -> None:
        pass

    def release(self) -> None:
        gc.collect()

    def take_peak(self) -> int:
        return 0

    def room(self) -> int:
        return self.limit
