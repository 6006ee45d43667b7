"""A trained model in the caller's own process."""

import json
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from torch import nn

from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError
from hpsearch.inference.card import FILES, Card
from hpsearch.inference.ensemble import Ensemble
from hpsearch.inference.predict import rows
from hpsearch.protocol.jobs import Description, Device, Knowledge, Member
from hpsearch.tasks.loading import as_in_a_trial, make_task
from hpsearch.tasks.randomness import generators_kept
from hpsearch.training.network import exact_for_now
from hpsearch.training.reporter import Reporter, TrialParams
from hpsearch.training.setup import require_the_same_data
from hpsearch.trial.runtime.cuda import CudaRuntime
from hpsearch.trial.runtime.plain import PlainRuntime

if TYPE_CHECKING:
    import pandas

DeviceKind = Literal["cpu", "cuda"]


class Model:
    @generators_kept()
    def __init__(
        self,
        config: StudyConfig,
        description: Description,
        members: list[Member],
        cache: Path,
        device: DeviceKind,
        exported: bool,
    ) -> None:
        if not exported and config.code_file and not config.code_file.exists():
            raise InputError(
                f"the study's task, {config.task}, is not on this machine; "
                "run hpsearch export where it is, and open that folder with hpsearch.load_model"
            )
        self.labels, self.params = description.labels, members[0].params
        reporter = Reporter()
        self.task = make_task(config, cache, reporter.reading, description)
        if exported:
            self.task.cache = cache / FILES
        elif config.task:
            as_in_a_trial(self.task, description, params := TrialParams(self.params, reporter))
            require_the_same_data(params, [member.params for member in members])
        unlimited = Device(kind=device, label=device, name=device, capacity=2**62)
        runtime = (CudaRuntime if device == "cuda" else PlainRuntime)(unlimited, Path(tempfile.gettempdir()))
        self._ensemble = Ensemble(self.task, members, reporter, runtime, Knowledge())

    @property
    def modules(self) -> list[nn.Module]:
        """The PyTorch models, in evaluation mode: several after a refit of an ensemble."""
        return [network.model for network in self._ensemble.networks]

    @property
    def module(self) -> nn.Module:
        return self.modules[0]

    @generators_kept()
    def predict(
        self, source: Path | str | Iterable[str] | Iterable[tuple[str, str]], *, probabilities: bool = False
    ) -> "pandas.DataFrame":
        """A row for each record of a file, or for each of a list of sequences or of pairs."""
        import pandas

        # Windows deletes no file that is still mapped, as the inputs are while a traceback holds them.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            if isinstance(source, str | Path):
                path = Path(source).expanduser()
            else:
                path = Path(scratch) / "sequences.jsonl"
                path.write_text("".join(json.dumps(self._record(one)) + "\n" for one in source))
            self.task.shared_cache = Path(scratch)
            inputs = self.task.read(path, self.params, labelled=False)
            for warning in inputs.warnings:
                warnings.warn(warning, stacklevel=2)
            network = self._ensemble.networks[0]
            with exact_for_now(network.device), generators_kept(network.runtime.generator):
                header, *records = rows(self._ensemble, inputs, self.params, probabilities)
            del inputs
        return pandas.DataFrame(records, columns=header)

    def _record(self, given: str | tuple[str, str]) -> dict[str, str]:
        data = self.task.study.data
        if not (data and data.is_pair):
            return {"sequence": cast(str, given)}
        if isinstance(given, str) or len(given) != 2:
            raise InputError(f"this model takes pairs of sequences, and {given!r:.60} is not one")
        return dict(zip(map(str, cast(list[object], data.sequence_column)), given, strict=True))


def load_model(folder: Path | str, *, device: DeviceKind = "cpu", trust_code: bool = False) -> Model:
    """Open a folder that `hpsearch export` wrote. One with a task of its own needs `trust_code`."""
    root = Path(folder).expanduser().absolute()
    card = Card.read(root)
    return Model(
        card.config(root, trust_code), card.description(), card.located(root), root, device, exported=True
    )
