"""This job writes a row of predictions for each record of a file, a stretch of the file at a time."""

import csv
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from hpsearch.devices.runtime import Runtime
from hpsearch.errors import InputError
from hpsearch.inference.ensemble import Ensemble, open_task, start_ensemble
from hpsearch.inference.jobs import Predict
from hpsearch.protocol.events import Finished
from hpsearch.protocol.reporter import Reporter
from hpsearch.scoring.outputs import OutputRows, blocks, pool_windows
from hpsearch.tasks.params import shared_by
from hpsearch.tasks.task import Inputs
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.step.passes import EvaluationPass
from hpsearch.util.text import for_spreadsheet

_STRETCH = 2048  # This many examples are sorted by size together, and have their outputs in a file at once.


def predict(job: Predict, reporter: Reporter, runtime: Runtime) -> Finished:
    task = open_task(job, reporter)
    with shared_by(job.ensemble, reporter) as params:
        inputs = task.read(job.data, params, labelled=False)
    for warning in inputs.warnings:
        reporter.note(warning, warning=True)
    written = -1  # The header is not a record.
    with job.output.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        for row in rows(start_ensemble(job, task, reporter, runtime), inputs, params, job.probabilities):
            writer.writerow(row if job.raw else map(for_spreadsheet, row))
            written += 1
    return Finished(outcome="complete", result={"records": written})


def rows(
    ensemble: Ensemble, inputs: Inputs, params: Mapping[str, Any], probabilities: bool
) -> Iterator[list[Any]]:
    """Yield the header, then a row for each record in input order. An unusable record has only its id."""
    if not len(inputs.dataset):
        raise InputError("there is no record to predict from")
    predictions = _predictions(
        ensemble, Examples.of(ensemble.task, inputs.dataset, params, "input"), probabilities
    )
    header = next(predictions)
    yield ["id", *header]
    ids = iter(itertools.count(1) if inputs.ids is None else inputs.ids)
    for usable in itertools.repeat(True) if inputs.usable is None else inputs.usable:
        values = next(predictions, None) if usable else [None] * len(header)
        if values is None:
            return
        yield [next(ids), *values]


def _predictions(ensemble: Ensemble, examples: Examples, probabilities: bool) -> Iterator[list[Any]]:
    task, total, start = ensemble.task, len(examples.sizes), 0
    records, passes = task.records(examples.dataset), ensemble.passes(examples, labelled=False)
    batch = passes[0].batcher.most_examples if passes[0].batcher.whole else 1
    while start < total:
        stop = min(start + -(-_STRETCH // batch) * batch, total)
        if records is not None:  # A record's windows stay together.
            records = np.asarray(records)
            stop = int(np.searchsorted(records, records[stop - 1], side="right"))
        outputs = mean_outputs(passes, slice(start, stop))
        if records is not None:
            outputs, _ = pool_windows(outputs, None, records[start:stop], passes[0].runtime.folder)
        for block in blocks(outputs):
            columns = task.columns(outputs[block], probabilities)
            if start == block.start == 0:
                yield list(columns)
            yield from map(list, zip(*columns.values(), strict=True))
        task.progress("Predicting", start := stop, total)


def mean_outputs(passes: list[EvaluationPass], span: slice) -> Tensor:
    total = None
    for evaluation in passes:
        outputs = OutputRows("outputs", span.stop - span.start, evaluation.runtime.folder)
        for indices, result in evaluation.run(span, labelled=False):
            outputs.put(indices, result.outputs)
        assert outputs.values is not None
        total = outputs.values if total is None else total.add_(outputs.values)
    assert total is not None
    return total.div_(len(passes)) if len(passes) > 1 else total
