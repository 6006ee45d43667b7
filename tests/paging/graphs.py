"""Random programs, run with no pager and under a tiny budget: `graphs.py DEVICE FIRST_SEED COUNT`."""

import copy
import faulthandler
import hashlib
import os
import pickle
import random
import sys
import tempfile
import threading
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from hpsearch.memory.limit import DataLimit
from hpsearch.paging.check import pager_for
from hpsearch.util.units import MB

SIDE, KEPT, STEPS, BUDGET = 256, 60, 150, 6 * MB  # Each tensor has a quarter of a MB.


def digest(*tensors):
    found = hashlib.sha256()
    for tensor in tensors:
        found.update(bytes(tensor.detach().to("cpu", copy=True).contiguous().view(torch.uint8).numpy()))
    return found.hexdigest()


class Program:
    """Each method whose name starts with `do` is one kind of step."""

    def __init__(self, seed, device):
        torch.manual_seed(seed)
        self.rng, self.device, self.seen, self.arrays, self.children = random.Random(seed), device, [], [], []
        self.generator = torch.Generator().manual_seed(seed)
        self.tensors = [torch.randn(SIDE, SIDE, device=device) for _ in range(KEPT)]
        self.norm = nn.BatchNorm1d(SIDE, device=device)

    def run(self):
        on_cpu = self.device == "cpu"
        steps = [name for name in dir(self) if name.startswith("do") and (on_cpu or "on_cpu" not in name)]
        for name in self.rng.choices(steps, k=STEPS):
            if (made := getattr(self, name)(*self.rng.sample(self.tensors, 2))) is not None:
                self.tensors[self.rng.randrange(KEPT)] = made
        for go_on, answer, child in self.children:
            os.write(go_on, b".")
            self.seen.append(("child", os.read(answer, 64).decode()))
            assert os.waitpid(child, 0)[1] == 0
        arrays = [torch.tensor(array) for array in self.arrays]
        return [*self.seen, digest(*self.tensors, *arrays, self.norm.running_mean, torch.rand(3))]

    def do_arithmetic(self, a, b):
        return (a @ b / SIDE + b).tanh()

    def do_something_large(self, a, b):
        return (a[None] * torch.randn(8, 1, 1, device=self.device)).sum(0).sin()

    def do_view(self, a, b):
        return self.rng.choice([a.T, a.detach(), a[:, :]])

    def do_write_through_a_view(self, a, b):
        a[self.rng.randrange(SIDE) :: 3].mul_(0.5).add_(b[0].clone())

    def do_out(self, a, b):
        return torch.sin(b.clone(), out=a)

    def do_resize(self, a, b):
        grown = a.clone(memory_format=torch.contiguous_format)
        self.do_something_large(a, b)
        return grown.resize_(2 * SIDE, SIDE)[:SIDE]

    def do_draw(self, a, b):
        a.add_(torch.randn(SIDE, SIDE, generator=self.generator).to(self.device))
        return nn.functional.dropout(b.expand(6, -1, -1), 0.3).mean(0)

    def do_batch_norm(self, a, b):
        return self.norm(torch.cat([a, b] * 2)).detach()[:SIDE].clone()

    def do_lists(self, a, b):
        torch._foreach_mul_(self.tensors[:30], 0.9)
        return torch._foreach_abs(self.tensors[10:50])[7]

    def do_backward(self, a, b):
        leaf = hidden = a.detach().requires_grad_()
        for _ in range(12):
            hidden = (hidden @ b / SIDE + leaf).sin()
        (first,) = torch.autograd.grad(hidden.sum(), leaf, create_graph=True)
        return torch.autograd.grad(first.square().sum(), leaf)[0].tanh()

    def do_other_formulas_on_cpu(self, a, b):
        leaf = a.detach().requires_grad_()
        (gradient,) = torch.autograd.grad((leaf[:, :5] + 2).prod(1).sum(), leaf)
        product = torch.stack([a, b]) @ a[None]
        return (product[1] + gradient).tanh() + torch.linalg.svdvals(b[:40, :40])[0].sin()

    def do_inference_on_cpu(self, a, b):
        with torch.inference_mode():
            self.seen.append(digest(a.T.contiguous() + b))

    def do_copy(self, a, b):
        return copy.deepcopy(a)

    def do_read(self, a, b):
        self.seen.append((a[3].tolist(), repr(b)))

    def do_save(self, a, b):
        with tempfile.TemporaryFile() as file:
            torch.save([a, b], file)
            file.seek(0)
            self.seen.append(digest(*torch.load(file, map_location="cpu")))

    def do_serialize_on_cpu(self, a, b):
        self.seen.append(hashlib.sha256(safetensors.torch.save({"a": a.contiguous()})).hexdigest())
        return pickle.loads(pickle.dumps(b))

    def do_unseen_write(self, a, b):
        """A kernel of Triton's does so."""
        with torch._C._DisableTorchDispatch():
            a[:, 7].add_(1)

    def do_threads(self, a, b):
        def work(index):
            chain = [a.clone()]
            for _ in range(10):
                chain.append((chain[-1] + b * index).cos())
            results[index] = sum(chain)

        results = [None] * 3
        threads = [threading.Thread(target=work, args=(index,)) for index in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return sum(results) / 33

    def do_numpy_on_cpu(self, a, b):
        self.arrays = [*self.arrays[-3:], a.numpy()]
        self.arrays[0][5] += 1

    def do_share_on_cpu(self, a, b):
        return b.clone().share_memory_() if self.arrays else a.share_memory_()

    def do_fork_on_cpu(self, a, b):
        """The child looks only when its parent has gone on for long, and changes what it has."""
        if len(self.children) == 2:
            return
        (waiting, go_on), (answer, answering) = os.pipe(), os.pipe()
        if child := os.fork():
            os.close(answering)
            self.children.append((go_on, answer, child))
            return
        try:
            for end in (go_on, *(other for other, *_ in self.children)):  # or it would outlive a failure
                os.close(end)
            own = [tensor for tensor in self.tensors if not tensor.is_shared()]
            for tensor in own[::2]:
                tensor.numpy()[0] += 1
            os.read(waiting, 1)
            torch._foreach_add_(own, 1)
            os.write(answering, digest(*own).encode())
            os._exit(0)
        finally:
            os._exit(1)


@torch.library.custom_op("graphs::draw", mutates_args=())
def draw(like: torch.Tensor, fails: bool) -> torch.Tensor:
    """Like a kernel whose second allocation is refused, it may fail once after it has drawn."""
    drawn = torch.rand(3, device=like.device)
    if fails and not hasattr(draw, "has_failed"):
        draw.has_failed = True
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return drawn


def draws_again_after_an_oom(device):
    like, results = torch.ones(SIDE, SIDE, device=device), []
    for fails in (False, True):
        torch.manual_seed(0)
        results.append(draw(like[0, :1].clone(), fails).tolist())
    return results[0] == results[1]


def cache_stacks(count=16):
    """A new thread's stack counts against the budget, unless glibc has kept one from a thread that ended."""
    threading.stack_size(MB)
    threads = [threading.Thread(target=barrier.wait) for barrier in [threading.Barrier(count)] * count]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def main(device, first, count):
    faulthandler.dump_traceback_later(60 * count, exit=True)
    seeds = range(first, first + count)
    torch.set_num_threads(1)
    cache_stacks()
    expected = [Program(seed, device).run() for seed in seeds]
    limit = DataLimit()
    pager = pager_for(device, Path(tempfile.gettempdir()), limit)
    pager.start()
    torch.ones(1) + 1  # The first operation imports more of PyTorch.
    for seed, wanted in zip(seeds, expected, strict=True):
        if device == "cpu":
            pager.level.tighten()
            limit.idle += limit.recount()
            limit.allow(BUDGET)
        else:
            total = torch.cuda.get_device_properties(0).total_memory
            torch.cuda.set_per_process_memory_fraction((BUDGET + torch.cuda.memory_reserved()) / total)
        differing = [
            pair for pair in zip(Program(seed, device).run(), wanted, strict=True) if pair[0] != pair[1]
        ]
        assert not differing, f"seed {seed} gives {differing}"
    assert draws_again_after_an_oom(device)
    print(pager.pages.most_out, pager.pages.written, pager.pages.fetched)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
