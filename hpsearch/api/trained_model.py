"""This module runs a trained model in the caller's own process."""

import json
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from torch import nn

from hpsearch.config.study import StudyConfig
from hpsearch.devices.cuda import CudaRuntime
from hpsearch.devices.plain import PlainRuntime
from hpsearch.devices.precision import exact_for_now
from hpsearch.errors import InputError
from hpsearch.inference.card import Card
from hpsearch.inference.ensemble import Ensemble, make_ready
from hpsearch.inference.explain import HEADER, effects
from hpsearch.inference.jobs import Member
from hpsearch.inference.predict import rows
from hpsearch.protocol.jobs import Description, Device, MemoryFindings
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.loading import make_task
from hpsearch.tasks.params import shared_by
from hpsearch.tasks.randomness import generators_kept
from hpsearch.tasks.task import Inputs

if TYPE_CHECKING:
    import pandas

DeviceKind = Literal["cpu", "cuda"]
Source = Path | str | Iterable[str] | Iterable[tuple[str, str]]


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
        self._all_params = [member.params for member in members]
        make_ready(self.task, description, self._all_params, cache if exported else None, reporter)
        unlimited = Device(kind=device, label=device, name=device, capacity=2**62)
        runtime = (CudaRuntime if device == "cuda" else PlainRuntime)(unlimited, Path(tempfile.gettempdir()))
        self._ensemble = Ensemble(self.task, members, reporter, runtime, MemoryFindings())

    @property
    def modules(self) -> list[nn.Module]:
        """Return the PyTorch models, in evaluation mode. An ensemble has several."""
        return list(self._ensemble.models)

    @property
    def module(self) -> nn.Module:
        return self.modules[0]

    def predict(self, source: Source, *, probabilities: bool = False) -> "pandas.DataFrame":
        """Return a row for each record of a file, or for each of a list of sequences or of pairs."""
        return self._table(source, lambda inputs: rows(self._ensemble, inputs, self.params, probabilities))

    def explain(self, source: Source, *, labels: str | Sequence[str] = ()) -> "pandas.DataFrame":
        """Return a row for each change of one letter, with its effect on these outputs or the predicted."""

        def table(inputs: Inputs) -> Iterator[Sequence[Any]]:
            yield HEADER
            for one in effects(
                self._ensemble, inputs, self.params, [labels] if isinstance(labels, str) else labels
            ):
                yield from one.rows()

        return self._table(source, table)

    @generators_kept()
    def _table(
        self, source: Source, rows_of: Callable[[Inputs], Iterator[Sequence[Any]]]
    ) -> "pandas.DataFrame":
        import pandas

        # Windows deletes no file that is still mapped, as the inputs are while a traceback holds them.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            if isinstance(source, str | Path):
                path = Path(source).expanduser()
            else:
                path = Path(scratch) / "sequences.jsonl"
                path.write_text("".join(json.dumps(self._record(one)) + "\n" for one in source))
            self.task.shared_cache = Path(scratch)
            with shared_by(self._all_params, Reporter()) as params:
                inputs = self.task.read(path, params, labelled=False)
            for warning in inputs.warnings:
                warnings.warn(warning, stacklevel=4)
            runtime = self._ensemble.runtime
            with exact_for_now(runtime.torch_device), generators_kept(runtime.generator):
                header, *records = rows_of(inputs)
            del inputs
        return pandas.DataFrame(records, columns=list(header))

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
