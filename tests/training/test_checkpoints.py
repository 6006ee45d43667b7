import collections
import dataclasses

import numpy as np
import torch
from safetensors.torch import load_file

from hpsearch.devices.transfer import to_device
from hpsearch.paths import StudyFolder, TrialFolder
from hpsearch.training.saving import tensors
from hpsearch.training.saving.checkpoints import Checkpoints
from hpsearch.training.saving.frozen import Frozen


def test_a_nest_comes_back_as_it_was(tmp_path):
    shared = torch.randn(4, 3)
    values = {"a": shared, "tied": shared, "row": shared[1], "turned": shared.T, "none": torch.empty(0)}
    nest = {"model": values, "state": {0: {"step": torch.tensor(3.0), "half": shared.bfloat16()}}}
    plain = {"betas": (0.9, 0.99), "groups": [None, True, "x", float("inf")]}
    tensors.save(nest | plain, tmp_path / "file")
    loaded = tensors.load(tmp_path / "file")
    assert {key: loaded.pop(key) for key in plain} == plain
    torch.testing.assert_close(loaded, nest, rtol=0, atol=0)
    assert torch.equal(load_file(tmp_path / "file")["model/a"], shared)


def test_any_changed_byte_is_noticed_or_harmless(tmp_path):
    nest, path = {"w": torch.arange(3.0), "step": 12}, tmp_path / "file"
    tensors.save(nest, path)
    whole, noticed = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            torch.testing.assert_close(tensors.load(path), nest, rtol=0, atol=0)
        except tensors.Damaged:
            noticed += 1
    assert noticed > 0.9 * len(whole)


def checkpoints_of(folder, generation):
    return Checkpoints(folder, generation, Frozen(torch.nn.Module(), StudyFolder(folder.root), folder))


def save(checkpoints, step, best=None):
    if best:
        checkpoints.save_best({"w": torch.tensor(best)}, best)
    checkpoints.save({"model": {}, "record": {"step": step, "best": best and {"validation": best}}}, step, 0)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path):
    folder, complaints = TrialFolder(tmp_path), []
    for step in (1, 2, 3):
        save(checkpoints_of(folder, 1), step, best=step)
    assert len(list(tmp_path.rglob("step-*"))) == 2
    path = next(tmp_path.rglob("step-*3-*"))
    path.write_bytes(path.read_bytes()[:-1])
    successor = checkpoints_of(folder, 2)
    assert successor.latest(complaints.append)["record"]["step"] == 2
    assert tensors.load(successor.best(2))["w"] == 2
    assert "damaged" in complaints[0]


def test_a_former_owner_cannot_overwrite_its_successor(tmp_path):
    folder = TrialFolder(tmp_path)
    save(checkpoints_of(folder, 2), step=5)
    for step in (6, 7, 8):
        save(checkpoints_of(folder, 1), step)
    assert checkpoints_of(folder, 3).latest(print)["record"]["step"] == 5


def test_a_batch_of_any_shape_is_moved():
    pair, box = collections.namedtuple("Pair", "x n"), dataclasses.make_dataclass("Box", ["x"], frozen=True)
    one = torch.ones(1)
    batch = [pair(one, 3), collections.UserDict(x=one), box(one), "text"]
    moved = to_device(batch, torch.device("meta"))
    assert [moved[0].x.is_meta, moved[1]["x"].is_meta, moved[2].x.is_meta, batch[1]["x"].is_meta] == [
        1,
        1,
        1,
        0,
    ]
    assert (moved[0].n, moved[3]) == (3, "text")


def test_unusual_state_comes_back(tmp_path):
    dense = torch.eye(3).roll(1, 0)
    nest = {
        "coo": dense.to_sparse(),
        "array": np.arange(6).reshape(2, 3).T,
        (1, 2): [{3}, b"\xff", np.float32(0.5)],
    }
    tensors.save(nest, tmp_path / "file")
    loaded = tensors.load(tmp_path / "file")
    assert loaded["coo"].is_sparse and torch.equal(loaded["coo"].to_dense(), dense)
    assert loaded["array"].tolist() == nest["array"].tolist() and loaded[1, 2] == nest[1, 2]
