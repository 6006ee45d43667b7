"""The Markdown notes on a trial and on a study."""

import re

from optuna.trial import FrozenTrial

from hpsearch.config.space import fixed, show_params
from hpsearch.protocol.events import STORY
from hpsearch.reports import wording
from hpsearch.storage.studies import Stored
from hpsearch.util.text import for_markdown

_RULE = "[//]: # (Your own notes go below this line.)"  # a comment: only the editor shows it


def on_trial(stored: Stored, trial: FrozenTrial, log_url: str) -> str:
    parts = [
        f"**{for_markdown(wording.verdict(stored.definition, trial))}**",
        for_markdown(wording.memory_summary(trial)),
        "\n".join(f"- {for_markdown(line)}" for line in trial.system_attrs.get(STORY, [])),
        f"[Open the log]({log_url})",
    ]
    if traceback := str(trial.user_attrs.get("traceback", "")).rstrip():
        fence = max(re.findall("`+", traceback), default="") + "```"
        parts.append(f"{fence}\n{traceback}\n{fence}")
    return "\n\n".join(filter(None, parts))


def on_study(stored: Stored) -> str:
    definition = stored.definition
    facts = {
        "Goal": wording.goals(definition),
        "Trials": wording.tally(stored),
        "Data": definition.description.summary,
        "Fixed": show_params(fixed(definition.space)),
    }
    lines = [f"- **{name}:** {for_markdown(text)}" for name, text in facts.items() if text]
    return "\n".join([*lines, "", "Each trial's memory story and log are under *Trials (List)*."])


def above(ours: str, saved: str) -> str:
    """Our note, then the user's. The editor saves both, so an older copy of ours is dropped."""
    return f"{ours}\n\n{_RULE}\n\n{saved.rpartition(_RULE)[2].strip()}"
