"""What has happened to a trial so far. It goes with the lease from worker to worker."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from hpsearch.config import Precision
from hpsearch.messages import Knowledge

_STORY_LINES = 40


class History(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    attributes: dict[str, Any] = {
        "oom_recoveries": 0,
        "restarts": 0,
        "resumed_from_step": 0,
        "optimizer_steps": 0,
    }
    story: list[str] = []

    knowledge: Knowledge = Knowledge()
    capacity: int = 0  # of the device that `knowledge` is about
    lesson: dict[str, Any] | None = None
    precision: Precision | None = None
    processes: int = 0
    checkpoint_step: int = 0

    # Since the last checkpoint.
    stalls: int = 0  # failures that left nothing smaller to try
    first_error: str = ""
    first_traceback: str = ""

    def add(self, attribute: str, amount: float) -> None:
        self.attributes[attribute] = round(self.attributes.get(attribute, 0) + amount, 3)

    def tell(self, line: str) -> None:
        """Keep the story's beginning and end; the log has all of it."""
        self.story.append(line)
        if len(self.story) > _STORY_LINES:
            self.story[_STORY_LINES // 2 : _STORY_LINES // 2 + 2] = ["..."]
