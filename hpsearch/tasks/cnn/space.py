"""The masked CNN's default search space is the neighbourhood of a first guess."""

from typing import Any

import numpy as np

from hpsearch.config.space import TRAINING, Parameter
from hpsearch.config.study import StudyConfig
from hpsearch.data import SequenceData
from hpsearch.errors import InputError
from hpsearch.tasks.cnn.likeness import Likeness, ignores_strand
from hpsearch.tasks.cnn.scale import KERNEL_SIZE, WIDTHS, Scale

_SHORT = 50  # On reads of fewer letters than this, narrow kernels do as well and are faster.


def default_space(
    data: SequenceData, study: StudyConfig, scale: Scale, like: Likeness
) -> dict[str, Parameter]:
    strands: Any = study.params.get("reverse_complement", False)
    if data.alphabet.complement is None and True in (strands if isinstance(strands, list) else [strands]):
        raise InputError("params.reverse_complement: a protein has no second strand")
    widths = [width for width in WIDTHS if scale.filters / 1.5 <= width <= scale.filters * 1.5]
    depths = {"low": max(scale.num_layers - 1, 1), "high": scale.num_layers + 1}
    smoothing = 0.0 if study.metric == "loss" else 0.1  # Smoothing helps accuracy, but worsens the loss.
    optimizer = "adamw" if "learning_rate" in study.params else "muon"  # A stated rate is meant for AdamW.
    is_measured = data.target.kind == "number"  # One letter, and its place, may change a measurement.
    mutations, mutation = (
        ({"low": 0, "high": 0.05}, 0.02) if is_measured else ({"low": 0, "high": 0.15}, 0.08)
    )
    kernels = (
        [5, 9, KERNEL_SIZE]
        if np.median(data.train.lengths) - like.start - like.end < _SHORT
        else [9, KERNEL_SIZE, 17]
    )
    is_pair = study.data is not None and study.data.is_pair
    has_two_strands = data.alphabet.name == "dna" and not (is_pair or like.are_variants)
    training = {
        "batch_size": ([-(-scale.batch_size // 2), scale.batch_size, 2 * scale.batch_size], scale.batch_size),
        "epochs": (scale.epochs, scale.epochs),
        "optimizer": (optimizer, optimizer),
        "learning_rate": ({"low": 2e-3, "high": 1e-2, "log": True}, 6e-3),
        "weight_decay": ({"low": 0.02, "high": 0.3, "log": True}, 0.1),
    }
    space = {
        "filters": Parameter(kind="int", default=widths, first=scale.filters, at_least=1),
        "kernel_size": Parameter(kind="int", default=kernels, first=kernels[1], at_least=1),
        "num_layers": Parameter(kind="int", default=depths, first=scale.num_layers, at_least=0, at_most=1000),
        "dilation_rate": Parameter(kind="int", default=2, first=2, at_least=1),
        "first_dilated_layer": Parameter(kind="int", default=1, first=1, at_least=0),
        "bottleneck_factor": Parameter(kind="float", default=0.5, first=0.5, above=0),
        "pooling": Parameter(
            kind="word", default=["max", "both"], first="max", words=("max", "mean", "both")
        ),
        "dropout": Parameter(kind="float", default={"low": 0, "high": 0.3}, first=0.1, at_least=0, below=1),
        "mutation_rate": Parameter(
            kind="float",
            default=0.0 if like.are_variants else mutations,
            first=0.0 if like.are_variants else mutation,
            at_least=0,
            below=1,
        ),
        "label_smoothing": Parameter(kind="float", default=smoothing, first=smoothing, at_least=0, below=1),
        "positions": Parameter(
            kind="int",
            default=[0, like.length] if like.length else 0,
            first=like.length if is_measured else 0,
            at_least=0,
            at_most=10**6,
        ),
        "trim_start": Parameter(kind="int", default=like.start, first=like.start, at_least=0, at_most=10**9),
        "trim_end": Parameter(kind="int", default=like.end, first=like.end, at_least=0, at_most=10**9),
        "norm": Parameter(kind="word", default="layer", first="layer", words=("layer", "batch")),
        "reverse_complement": Parameter(
            kind="bool",
            default=[False, True] if has_two_strands else False,
            first=has_two_strands and ignores_strand(data.train, data.alphabet),
        ),
    }
    if data.target.kind != "class":
        del space["label_smoothing"]
    return space | {
        name: TRAINING[name].model_copy(update={"default": default, "first": first})
        for name, (default, first) in training.items()
    }
