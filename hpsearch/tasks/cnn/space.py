"""The masked CNN's default search space."""

from typing import Any

from hpsearch.config import StudyConfig
from hpsearch.data import SequenceData
from hpsearch.errors import InputError
from hpsearch.space import Parameter
from hpsearch.tasks.training_space import TRAINING


def default_space(data: SequenceData, study: StudyConfig) -> dict[str, Parameter]:
    strands: Any = study.params.get("reverse_complement", False)
    if data.alphabet.complement is None and True in (strands if isinstance(strands, list) else [strands]):
        raise InputError("params.reverse_complement: a protein has no second strand")
    rates = {"low": 5e-4, "high": 1e-2, "log": True}
    return {
        "filters": Parameter(kind="int", default=[32, 48, 64, 96, 128], first=64, at_least=1),
        "kernel_size": Parameter(kind="int", default=[5, 7, 9], first=9, at_least=1),
        "num_layers": Parameter(kind="int", default={"low": 2, "high": 5}, first=5, at_least=0, at_most=1000),
        "dilation_rate": Parameter(kind="int", default=2, first=2, at_least=1),
        "first_dilated_layer": Parameter(kind="int", default=1, first=1, at_least=0),
        "bottleneck_factor": Parameter(kind="float", default=0.5, first=0.5, above=0),
        "pooling": Parameter(
            kind="word", default=["max", "both"], first="max", words=("max", "mean", "both")
        ),
        "dropout": Parameter(kind="float", default={"low": 0, "high": 0.4}, first=0.1, at_least=0, below=1),
        "norm": Parameter(kind="word", default="layer", first="layer", words=("layer", "batch")),
        "reverse_complement": Parameter(kind="bool", default=False, first=False),
        "learning_rate": TRAINING["learning_rate"].model_copy(update={"default": rates, "first": 6e-3}),
        "weight_decay": TRAINING["weight_decay"].model_copy(update={"first": 0.1}),
    }
