"""These jobs use trained models."""

from pathlib import Path
from typing import Literal

from hpsearch.config.space import Decoded
from hpsearch.protocol.jobs import Message, SupervisedJob


class Member(Message):
    """An ensemble has one of these for each of its models."""

    params: Decoded
    weights: Path
    temperature: float = 1.0  # Dividing the logits by this made the confidences come true in validation.


class Infer(SupervisedJob):
    members: list[Member]
    exported: Path | None = None  # This is the model's folder, when the study's data is not at hand.

    @property
    def ensemble(self) -> list[Decoded]:
        return [member.params for member in self.members]


class Evaluate(Infer):
    function = "hpsearch.inference.evaluate:evaluate"

    data: Path | None
    split: Literal["validation", "test"]
    by_neighbours: bool = False  # Records that are near the training data are also scored apart.
    is_refit: bool = False


class Predict(Infer):
    function = "hpsearch.inference.predict:predict"

    data: Path
    output: Path
    probabilities: bool
    raw: bool


class Explain(Infer):
    function = "hpsearch.inference.explain:explain"

    data: Path
    output: Path
    labels: list[str]
    raw: bool


class ExportFiles(Infer):
    function = "hpsearch.inference.export:export_files"

    output: Path
