"""Weights that training leaves as they are, such as those under an adapter, are stored once for a study."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from xxhash import xxh3_128

from hpsearch.devices.transfer import is_plain
from hpsearch.paths import StudyFolder, TrialFolder
from hpsearch.training.saving import tensors
from hpsearch.util.files import replacing

_REFERENCES = "hpsearch:frozen"  # This key among the weights has the digest of each that is left out.
_WORTH_A_FILE = 2**15  # A tensor of fewer bytes stays with the other weights.


class Frozen:
    """Each tensor has a file of its own, since a few may be drawn anew for every trial."""

    def __init__(self, model: nn.Module, study: StudyFolder, trial: TrialFolder) -> None:
        """The model must not have trained yet."""
        self._study = study
        self._digests = {
            name: _digest(value)
            for name, value in model.state_dict(keep_vars=True).items()
            if is_plain(value) and not value.requires_grad and value.nbytes >= _WORTH_A_FILE
        }
        self._verified: set[Path] = set()
        if self._digests:
            # A checkpoint from another host, or of another version of the model, may refer to others.
            listed = trial.frozen_list.read_text().split() if trial.frozen_list.exists() else []
            with replacing(trial.frozen_list) as scratch:
                scratch.write_text("\n".join({*listed, *self._digests.values()}))

    def set_aside(self, weights: dict[str, Any]) -> dict[str, Any]:
        """Replace unchanged weights with references. Digests decide, as frozen weights may still change."""
        self._digests = {
            name: digest for name, digest in self._digests.items() if _digest(weights[name]) == digest
        }
        for name, digest in self._digests.items():
            if not self._is_whole(path := self._study.frozen(digest)):
                tensors.save({"values": weights[name]}, path)
            self._verified.add(path)
        rest = {name: value for name, value in weights.items() if name not in self._digests}
        return rest | {_REFERENCES: self._digests} if self._digests else weights

    def _is_whole(self, path: Path) -> bool:
        with suppress(tensors.Damaged):
            return path.exists() and (path in self._verified or bool(tensors.load(path)))
        return False


def completed(weights: dict[str, Any], source: Path) -> dict[str, Any]:
    """Add the frozen weights that those read from `source` refer to. Raise Damaged if one is unreadable."""
    for name, digest in weights.pop(_REFERENCES, {}).items():
        places = (StudyFolder(folder).frozen(digest) for folder in source.parents)
        if (path := next(filter(Path.exists, places), None)) is None:
            raise tensors.Damaged(f"{source.name}: the study's frozen/{digest}.safetensors is missing")
        weights[name] = tensors.load(path)["values"]
    return weights


def _digest(tensor: Tensor) -> str:
    digest = xxh3_128(f"{tuple(tensor.shape)}{tensor.dtype}".encode())
    digest.update(tensors.content(tensor).data)
    return digest.hexdigest()
