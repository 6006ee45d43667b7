"""The masked CNN's default search space: the neighbourhood of a first guess."""

from typing import Any

from hpsearch.config.space import TRAINING, Parameter
from hpsearch.config.study import StudyConfig
from hpsearch.data import SequenceData
from hpsearch.errors import InputError
from hpsearch.tasks.cnn.scale import KERNEL_SIZE, WIDTHS, Scale


def default_space(data: SequenceData, study: StudyConfig, scale: Scale) -> dict[str, Parameter]:
    strands: Any = study.params.get("reverse_complement", False)
    if data.alphabet.complement is None and True in (strands if isinstance(strands, list) else [strands]):
        raise InputError("params.reverse_complement: a protein has no second strand")
    widths = [width for width in WIDTHS if scale.filters / 1.5 <= width <= scale.filters * 1.5]
    depths = {"low": max(scale.num_layers - 1, 1), "high": scale.num_layers + 1}
    smoothing = 0.0 if study.metric == "loss" else 0.1  # it makes a model more accurate, and its loss worse
    optimizer = "adamw" if "learning_rate" in study.params else "muon"  # a stated rate was meant for AdamW
    training = {
        "batch_size": ([-(-scale.batch_size // 2), scale.batch_size, 2 * scale.batch_size], scale.batch_size),
        "epochs": (scale.epochs, scale.epochs),
        "optimizer": (optimizer, optimizer),
        "learning_rate": ({"low": 2e-3, "high": 1e-2, "log": True}, 6e-3),
        "weight_decay": ({"low": 0.02, "high": 0.3, "log": True}, 0.1),
    }
    return {
        "filters": Parameter(kind="int", default=widths, first=scale.filters, at_least=1),
        "kernel_size": Parameter(kind="int", default=[9, KERNEL_SIZE, 17], first=KERNEL_SIZE, at_least=1),
        "num_layers": Parameter(kind="int", default=depths, first=scale.num_layers, at_least=0, at_most=1000),
        "dilation_rate": Parameter(kind="int", default=2, first=2, at_least=1),
        "first_dilated_layer": Parameter(kind="int", default=1, first=1, at_least=0),
        "bottleneck_factor": Parameter(kind="float", default=0.5, first=0.5, above=0),
        "pooling": Parameter(
            kind="word", default=["max", "both"], first="max", words=("max", "mean", "both")
        ),
        "dropout": Parameter(kind="float", default={"low": 0, "high": 0.3}, first=0.1, at_least=0, below=1),
        "mutation_rate": Parameter(
            kind="float", default={"low": 0, "high": 0.15}, first=0.08, at_least=0, below=1
        ),
        "label_smoothing": Parameter(kind="float", default=smoothing, first=smoothing, at_least=0, below=1),
        "norm": Parameter(kind="word", default="layer", first="layer", words=("layer", "batch")),
        "reverse_complement": Parameter(kind="bool", default=False, first=False),
    } | {
        name: TRAINING[name].model_copy(update={"default": default, "first": first})
        for name, (default, first) in training.items()
    }
