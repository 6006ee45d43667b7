"""The card, model.json, holds all that an exported model needs beside its weights."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hpsearch.config.study import Direction, StudyConfig
from hpsearch.data_options import TargetKind, older_reading
from hpsearch.errors import InputError
from hpsearch.inference.jobs import Member
from hpsearch.protocol.jobs import Description

FORMAT = 3
CARD, CODE, FILES = "model.json", "code", "files"  # These are names within the model's folder.
_PATH_KEYS = {"train", "validation", "test", "labels"}
_DESCRIBED = {"labels", "target", "target_facts", "alphabet", "flanks", "metric", "direction", "sources"}


def weights_name(index: int) -> Path:
    return Path(f"weights-{index}.safetensors")


class Card(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT
    study: str
    origin: str  # This says in words which trials the model comes from.
    members: list[Member]  # The paths of their weights are relative to the folder.
    labels: list[str]
    target: TargetKind = "class"
    target_facts: dict[str, Any] = {}
    alphabet: str | None
    flanks: tuple[str, str] = ("", "")
    metric: str
    direction: Direction
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    reading: dict[str, Any] | None  # This is the [data] table without its paths.
    options: dict[str, Any]
    task: str | None  # A user's own task is a file under code/, or an installed module.
    sources: dict[str, str]

    @classmethod
    def of(cls, config: StudyConfig, description: Description, origin: str, members: list[Member]) -> Self:
        reading = (
            config.data.model_dump(mode="json", exclude=_PATH_KEYS, exclude_defaults=True)
            if config.data
            else None
        )
        return cls(
            study=config.name,
            origin=origin,
            members=members,
            reading=reading,
            task=config.task and config.task.rpartition("/")[2],
            **config.model_dump(include={"precision", "options"}),
            **description.model_dump(include=_DESCRIBED),
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CARD
        try:
            content = json.loads(path.read_bytes())
            if content["format"] > FORMAT:
                raise InputError(f"{path} has format {content['format']}, from a newer hpsearch; upgrade")
            content["reading"] = older_reading.of_card(content["reading"], content["format"])
            card = cls.model_validate(content)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} is not an exported model: it has no {CARD}") from None
        except (ValueError, KeyError, TypeError, ValidationError):
            raise InputError(f"{path} is damaged, or is not an hpsearch model") from None
        if not card.members:
            raise InputError(f"{path} lists no weights")
        return card

    def located(self, folder: Path) -> list[Member]:
        return [member.model_copy(update={"weights": folder / member.weights}) for member in self.members]

    def config(self, folder: Path, trust_code: bool) -> StudyConfig:
        if self.task and not trust_code:
            raise InputError(
                f"this model runs its own code ({self.task}); if you trust it, "
                "pass --trust-code, or trust_code=True in Python"
            )
        data = None if self.reading is None else {"train": CARD} | self.reading  # That file is never read.
        table = {"name": self.study, "task": self.task, "data": data}
        table |= self.model_dump(include={"precision", "options"})
        return StudyConfig.model_validate(table).located(folder / CODE)

    def description(self) -> Description:
        return Description(parameters={}, size_parameters=[], **self.model_dump(include=_DESCRIBED))
