"""The machine's cards, and the memory that each process holds on them."""

import ctypes
import fcntl
import json
import mmap
import os
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(os.environ["PRETEND_CUDA"])
CONTEXT = 300 * 2**20  # what starting CUDA takes


class Account(ctypes.Structure):
    _fields_ = [("pid", ctypes.c_int64), ("bytes", ctypes.c_int64)]

    @property
    def is_open(self):
        return self.pid and Path(f"/proc/{self.pid}").exists()


Accounts = Account * 32


@dataclass
class Card:
    uuid: str  # a slice's begins with MIG-
    total: int
    capability: int = 9
    desktop: int = 0  # bytes held by a process with both a graphics and a compute context
    exclusive: bool = False
    maps_host_memory: bool = True  # Kernels and side streams can use what is registered.
    in_container: bool = False  # NVML gives the host's process ids
    failing: tuple[str, str] | None = None  # the start of operations' names, and their error

    def accounts(self):
        with (FOLDER / self.uuid).open("a+b") as file:
            file.truncate(ctypes.sizeof(Accounts))
            return Accounts.from_buffer(mmap.mmap(file.fileno(), 0))

    def users(self):
        return [account for account in self.accounts() if account.is_open]

    def used(self):
        return self.desktop + sum(account.bytes for account in self.users())

    def open_account(self):
        with (FOLDER / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.exclusive and self.users():
                raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")
            if self.used() + CONTEXT > self.total:
                raise RuntimeError("CUDA error: out of memory")
            accounts = self.accounts()
            own = next(account for account in accounts if not account.is_open)
            own.bytes, own.pid = CONTEXT, os.getpid()
        return accounts, own


def cards():
    return [Card(**fields) for fields in json.loads((FOLDER / "cards.json").read_text())]


def visible():
    """As CUDA has it: a process that is shown a slice sees that one alone."""
    found = cards()
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = {name: card for index, card in enumerate(found) for name in (str(index), card.uuid)}
        found = [names[entry] for entry in chosen.split(",") if entry in names]
    return [card for card in found if card.uuid.startswith("MIG-")][:1] or found
