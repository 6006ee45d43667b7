"""The Markdown notes on a trial and on a study."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from optuna.trial import FrozenTrial

from hpsearch.config.space import fixed, show_params
from hpsearch.protocol.events import STORY
from hpsearch.reports import status, wording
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


def on_study(stored: Stored, overview_url: str) -> str:
    definition = stored.definition
    facts = {
        "Search": status.liveness(stored),
        "Goal": wording.goals(definition),
        "Trials": wording.tally(stored),
        "Data": definition.description.summary,
        "Fixed": show_params(fixed(definition.space)),
    }
    lines = [f"- **{name}:** {for_markdown(text)}" for name, text in facts.items() if text]
    further = (
        f"[Open the overview]({overview_url}) for the workers, the running trials and their curves. "
        "Each trial's memory story and log are under *Trials (List)*."
    )
    return "\n".join([*lines, "", further])


def above(ours: str, saved: str) -> str:
    """Our note, then the user's."""
    return f"{ours}\n\n{_RULE}\n\n{users_own(saved, [ours])}"


def users_own(edited: str, versions: Iterable[str]) -> str:
    """The editor saves both notes as one. Every line that was not in a version of ours is the user's."""
    top, rule, below = edited.partition(_RULE)
    if not rule:
        return edited.strip()
    lines = top.splitlines()

    def added_to(ours: str) -> str:
        changes = SequenceMatcher(None, ours.splitlines(), lines, autojunk=False).get_opcodes()
        added = (
            "\n".join(lines[start:end]).strip("\n") for kind, _, _, start, end in changes if kind != "equal"
        )
        return "\n\n".join(filter(None, added))

    return "\n\n".join(filter(None, [min(map(added_to, versions), key=len, default=top), below.strip()]))
