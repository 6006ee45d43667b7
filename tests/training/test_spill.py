import os
import shutil
from types import SimpleNamespace

import pytest
import torch

from hpsearch.training import spill
from hpsearch.trial.runtime.cpu import CpuRuntime
from tests.rig import CPU


def gradient(weight, inputs):
    hidden = (inputs @ weight).tanh()
    first, second = hidden.chunk(2, 1)  # views with gaps, of one storage
    parts = [
        first * second,
        hidden[:200].T.square(),
        hidden.bfloat16().sin(),
        hidden[:1].expand(512, -1).cos(),
    ]
    return torch.autograd.grad(sum(part.sum() for part in parts), weight)[0]


def test_spilled_activations_give_the_same_gradient_and_each_is_written_once(tmp_path):
    weight, inputs, written = torch.randn(256, 256, requires_grad=True), torch.randn(512, 256), []
    with CpuRuntime(CPU, tmp_path).spilling() as put:
        with spill.activations(lambda row: written.append(len(row)) or put(row), [weight]):
            spilled = gradient(weight, inputs)
        assert list(tmp_path.iterdir()) == []
    assert torch.equal(spilled, gradient(weight, inputs))
    assert written == [512 * 1024, 512 * 1024, 200 * 1024, 256 * 1024, 1024]


class Fused(torch.autograd.Function):
    """As fused losses do, it works out the gradient in the forward pass and later hands that over."""

    @staticmethod
    def forward(context, weight, inputs):
        context.save_for_backward(inputs.clone())
        return (weight * inputs).sum()

    @staticmethod
    def backward(context, _):
        return context.saved_tensors[0], None


def test_a_saved_tensor_that_becomes_a_gradient_outlives_its_micro_batch(tmp_path):
    weight, runtime = torch.zeros(2**16, requires_grad=True), CpuRuntime(CPU, tmp_path)
    for value in (1.0, 10.0, 100.0):
        with runtime.spilling() as put, spill.activations(put, [weight]):
            Fused.apply(weight, torch.full_like(weight, value)).backward()
    assert weight.grad.unique().tolist() == [111]


def test_spilling_leaves_room_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * 2**20))
    assert spill.zeros([2**20], torch.uint8, tmp_path, spare=2 * 2**20).untyped_storage().filename
    with pytest.raises(spill.NoRoomToSpill, match=r"has no room to spill 2.0 MB"):
        spill.zeros([2 * 2**20], torch.uint8, tmp_path, spare=2 * 2**20)


def test_a_tensor_in_a_file_holds_no_descriptor(tmp_path):
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    held = [spill.zeros([2**16], torch.float32, tmp_path) for _ in range(20)]
    assert len(os.listdir("/dev/fd")) == before and not torch.cat(held).any()  # noqa: PTH208
