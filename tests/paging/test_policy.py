"""Which pages move, and when."""

import random
import textwrap

import pytest

from hpsearch.paging.page import Space

# Twelve matrices of 1 MB are read in turn, on a GPU that holds nine.
CYCLE = """
import gc, torch
from pathlib import Path
from hpsearch.memory.limit import DataLimit
from hpsearch.paging import pinned
from hpsearch.paging.check import pager_for

torch.cuda.init()
torch.cuda.set_per_process_memory_fraction(9.5 / 4000)
pager = pager_for("cuda", Path(), DataLimit())
pager.start()
matrices = [torch.full((512, 512), float(index), device="cuda") for index in range(12)]

def step():
    before = pager.pages.written, pager.pages.fetched
    assert [(matrix[:1] @ matrix).mean().item() for matrix in matrices] == [512 * n * n for n in range(12)]
    return (pager.pages.written - before[0]) / 2**20, (pager.pages.fetched - before[1]) / 2**20
"""


def test_what_is_needed_last_goes_first_and_what_is_clean_is_not_written(project, machine):
    """The least recently used would be the very next one, so that all twelve were fetched in each step."""
    text = """
    ahead, usual = [], pinned.PinnedMemory.fetching_ahead
    pinned.PinnedMemory.fetching_ahead = lambda self, page: ahead.append(page) or usual(self, page)
    moved = [step() for _ in range(8)]
    assert all(written == 0 for written, _ in moved[4:]), moved
    assert all(fetched <= 7 for _, fetched in moved[2:]), moved
    assert len(ahead) > sum(fetched for _, fetched in moved[1:]) / 2, (len(ahead), moved)

    gc.disable()
    for _ in range(20):
        torch.ones(2**18, device="cuda").sin()
    assert pager.size() == 12 * 2**20, "the pager keeps tensors alive"
    matrices.clear()
    assert pager.step_aside() and not torch._C._len_torch_dispatch_stack() and not pager.level._blocks
    """
    project.python(CYCLE + textwrap.dedent(text))


def test_tensors_of_other_streams_and_libraries_stay_where_they_are(project, machine):
    text = """
    with torch.cuda.stream(torch.cuda.Stream()):
        matrices[0].sum()
    matrices[1].__cuda_array_interface__
    addresses = [matrix.data_ptr() for matrix in matrices[:2]]
    for _ in range(3):
        step()
        others = [torch.zeros(2**18, device="cuda") for _ in range(10)]
        assert [matrix.data_ptr() for matrix in matrices[:2]] == addresses
    """
    project.python(CYCLE + textwrap.dedent(text))


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ("torch.cuda.Stream.wait_stream = lambda *_: None", "did not wait for the default one"),
        ("torch.cuda.Stream.wait_event = lambda *_: None", "did not wait for a copy into its memory"),
        ("torch.cuda.Event.synchronize = lambda *_: None", "pretend CUDA"),
        (
            "pager.level._space.__init__(); torch.cuda.cudart().cudaHostRegister = lambda *_: 0",
            "not pinned",
        ),
        ("pinned.PinnedMemory._allocate = lambda _, page: torch.UntypedStorage(page.size)", "device"),
    ],
)
@pytest.mark.slow
def test_the_pretend_gpu_notices_a_mistake(project, machine, mistake, complaint):
    with pytest.raises(AssertionError, match=complaint):
        project.python(f"{CYCLE}\n{mistake}\nstep(), step()")


@pytest.mark.slow
def test_other_modes_subclasses_and_control_flow_work_under_the_pager(project):
    project.python("""
        import torch
        from pathlib import Path
        from torch.testing._internal.two_tensor import TwoTensor
        from torch.utils.flop_counter import FlopCounterMode
        from hpsearch.memory.limit import DataLimit
        from hpsearch.paging.check import pager_for

        class Plain(torch.Tensor):
            pass

        def program():
            torch.manual_seed(0)
            a, b = torch.randn(256, 256), torch.randn(256, 256)
            with FlopCounterMode(display=False) as counter:
                product = a @ b
            pair, chosen = TwoTensor(a, b).sin(), torch.cond(a.sum() > 0, torch.sin, torch.cos, (a,))
            sparse = a.relu().to_sparse() @ b
            plain, negated = Plain(a.tolist()) * 2, torch.complex(a, b).conj().imag + 1
            lazy = torch.nn.Sequential(torch.nn.LazyLinear(256), torch.nn.LazyBatchNorm1d()).double()
            results = lazy(a.double()).square(), product, pair.a, pair.b, chosen, sparse, plain, negated
            return counter.get_total_flops(), [result.sum().item() for result in results]

        expected, pager = program(), pager_for("cpu", Path(), DataLimit())
        pager.start(reserve=1)
        assert program() == expected and pager.pages.most_out
    """)


@pytest.mark.parametrize("seed", range(5))
def test_space_never_gives_a_place_twice_and_merges_what_comes_back(seed):
    rng, space, taken = random.Random(seed), Space(), []
    space.add(0, 1000)
    for _ in range(500):
        if taken and rng.random() < 0.45:
            taken.pop(rng.randrange(len(taken))).give_back()
        elif slot := space.take(rng.randint(1, 60)):
            taken.append(slot)
        places = [place for slot in taken for place in range(slot.start, slot.start + slot.size)]
        assert len(set(places)) == len(places) and set(places) <= set(range(1000))
    for slot in taken:
        slot.give_back()
    assert space.free_before(1000) == 1000
