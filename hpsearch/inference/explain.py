"""This job changes each letter of each record to every other, and says what that does to the prediction."""

import csv
import itertools
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from hpsearch.data import Alphabet, Rows, Split
from hpsearch.devices import mapped
from hpsearch.devices.runtime import Runtime
from hpsearch.errors import InputError, nearest
from hpsearch.inference.ensemble import Ensemble, open_task, start_ensemble
from hpsearch.inference.jobs import Explain
from hpsearch.inference.predict import mean_outputs
from hpsearch.protocol.events import Finished
from hpsearch.protocol.reporter import Reporter
from hpsearch.scoring.outputs import blocks
from hpsearch.targets.metrics import Array
from hpsearch.tasks.params import shared_by
from hpsearch.tasks.task import Inputs, target_of
from hpsearch.training.feeding.examples import Examples
from hpsearch.util.text import for_spreadsheet

HEADER = ("id", "position", "from", "to", "output", "prediction", "change", "log_odds_change")
_LONGEST = 100_000
_LETTERS_AT_ONCE, _MUTANTS_AT_ONCE = 2**20, 2048
_MOST_PICTURES, _MOST_CELLS = 50, 200_000  # A browser is slow beyond these.


class Effects(NamedTuple):
    """These are what each change of one letter does to one output of one record."""

    id: str
    output: str
    prediction: float
    start: int  # The model reads the record from this position on, counted from 1.
    sequence: str
    letters: str
    changes: Array  # They lie as [position, letter], with NaN where the letter is the record's own.
    log_odds: Array | None  # A probability's changes are also given on this scale, which does not saturate.

    def rows(self) -> Iterator[list[Any]]:
        for place, letter in zip(*np.nonzero(~np.isnan(self.changes)), strict=True):
            odds = None if self.log_odds is None else _rounded(self.log_odds[place, letter])
            where = [
                self.id,
                self.start + int(place),
                self.sequence[place],
                self.letters[letter],
                self.output,
            ]
            yield [*where, _rounded(self.prediction), _rounded(self.changes[place, letter]), odds]

    def picture(self) -> dict[str, Any]:
        values = self.changes if self.log_odds is None else self.log_odds
        facts = {
            key: getattr(self, key) for key in ("id", "output", "prediction", "start", "sequence", "letters")
        }
        return facts | {
            "in_log_odds": self.log_odds is not None,
            "values": values.astype(float).round(6).tolist(),
        }


def explain(job: Explain, reporter: Reporter, runtime: Runtime) -> Finished:
    task = open_task(job, reporter)
    with shared_by(job.ensemble, reporter) as params:
        inputs = task.read(job.data, params, labelled=False)
    for warning in inputs.warnings:
        reporter.note(warning, warning=True)
    pictures, cells, total = list[dict[str, Any]](), 0, 0
    with job.output.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(HEADER)
        for one in effects(start_ensemble(job, task, reporter, runtime), inputs, params, job.labels):
            writer.writerows(row if job.raw else map(for_spreadsheet, row) for row in one.rows())
            total += 1
            if total <= _MOST_PICTURES and cells + one.changes.size <= _MOST_CELLS:
                with runtime.as_runtime():
                    pictures.append(one.picture())
                cells += one.changes.size
    runtime.lift()
    return Finished(outcome="complete", result={"pictures": pictures, "total": total})


def effects(
    ensemble: Ensemble, inputs: Inputs, params: Mapping[str, Any], labels: Sequence[str]
) -> Iterator[Effects]:
    """Yield each usable record's effects on these outputs, or else on those that are predicted for it."""
    task, split = ensemble.task, inputs.dataset
    if not (isinstance(split, Split) and task.stored and task.stored.alphabet):
        raise InputError(
            "explain changes the letters of sequences, so it needs the built-in CNN or a subclass"
        )
    if not len(split):
        raise InputError("there is no record to explain")
    for label in set(labels).difference(task.stored.labels):
        raise InputError(f"the model has no output {label!r}; {nearest(label, task.stored.labels)}")
    records = np.arange(len(split)) if split.records is None else split.records
    if (longest := int(np.bincount(records, split.lengths).max())) > _LONGEST:
        raise InputError(f"a record has {longest:,} letters, and explain takes at most {_LONGEST:,}")
    scan = _Scan(ensemble, split, params, Alphabet.named(task.stored.alphabet))
    ids = map(str, itertools.count(1)) if inputs.ids is None else inputs.ids
    bounds = np.searchsorted(records, np.arange(records[-1] + 2))
    usable = ids if inputs.usable is None else itertools.compress(ids, inputs.usable)
    for (first, end), name in zip(itertools.pairwise(bounds), usable, strict=False):
        yield from scan.of_record(name, range(first, end), labels)


class _Scan:
    def __init__(
        self, ensemble: Ensemble, split: Split, params: Mapping[str, Any], alphabet: Alphabet
    ) -> None:
        self._task, self._split, self._params, self._alphabet = ensemble.task, split, params, alphabet
        self._passes = ensemble.passes(Examples.of(self._task, split, params, "input"), labelled=False)
        self._letters, self._target = alphabet.encode(alphabet.letters), target_of(self._task)
        self._folder, self._done, self._total = ensemble.runtime.folder, 0, int(split.lengths.sum())

    def of_record(self, name: str, windows: range, labels: Sequence[str]) -> Iterator[Effects]:
        """A record's outputs are the mean of its windows', so a change moves them by its windows' part."""
        starts, lengths = self._split.starts[windows], self._split.lengths[windows]
        offsets, first = self._split.sequences.offsets, int(starts[0])
        codes = self._split.sequences.values[first : starts[-1] + lengths[-1]]
        stretches = [slice(start, start + size) for start, size in zip(starts - first, lengths, strict=True)]
        plain = torch.cat([self._outputs(codes[None, stretch]) for stretch in stretches])
        moves = mapped.zeros((len(codes), len(self._letters), plain.shape[1]), torch.float32, self._folder)
        is_change = np.zeros(moves.shape[:2], bool)
        for stretch, own in zip(stretches, plain, strict=True):
            for places, letters, changed in self._mutants(codes[stretch]):
                moves[stretch][places, letters] += (changed - own) / len(stretches)
                is_change[stretch][places, letters] = True
        outputs = plain.mean(0, keepdim=True).double().numpy()
        names, sequence = list(self._target.labels), self._alphabet.decode(codes)
        start = first - int(offsets[np.searchsorted(offsets, first, "right") - 1]) + 1
        for column in map(names.index, dict.fromkeys(labels)) if labels else self._target.predicted(outputs):
            prediction, scores = self._target.on_both_scales(outputs, column), np.empty((2, is_change.size))
            for rows in blocks(flat := moves.flatten(0, 1)):
                scores[:, rows] = self._target.on_both_scales(outputs + flat[rows].numpy(), column)
            changes, odds = np.where(is_change, (scores - prediction).reshape(2, *is_change.shape), np.nan)
            facts = (name, names[column], prediction[0].item(), start, sequence, self._alphabet.letters)
            yield Effects(*facts, changes, None if self._target.kind == "number" else odds)

    def _mutants(self, codes: Array) -> Iterator[tuple[Array, Array, Tensor]]:
        """Yield the places, new letters and outputs of some mutants. A pair's joint is no letter."""
        is_change = (self._alphabet.encoding[codes] != 1) & (codes != 0)[:, None]
        (places, letters), done = np.nonzero(is_change), self._done
        size = min(max(_LETTERS_AT_ONCE // len(codes), 1), _MUTANTS_AT_ONCE)
        for part in (slice(start, start + size) for start in range(0, len(places), size)):
            mutants = np.tile(codes, (len(places[part]), 1))
            mutants[np.arange(len(mutants)), places[part]] = self._letters[letters[part]]
            yield places[part], letters[part], self._outputs(mutants)
            self._done = done + len(codes) * min(part.stop, len(places)) // len(places)
            self._task.progress("Explaining", self._done, self._total)

    def _outputs(self, sequences: Array) -> Tensor:
        count, length = sequences.shape
        held = SimpleNamespace(values=sequences.ravel(), offsets=np.arange(count + 1) * length)
        split = Split.cut(cast(Rows, held), np.arange(count), self._split.targets[[0] * count], None, False)
        examples = Examples.of(self._task, split, self._params, "input")
        for evaluation in self._passes:
            evaluation.examples = examples
        return mean_outputs(self._passes, slice(0, count)).float().reshape(count, -1).clone()


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
