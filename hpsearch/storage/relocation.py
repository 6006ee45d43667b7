"""This module finds a study's data and code after its project has been moved or copied."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpsearch.paths import WorkFolder
from hpsearch.storage import urls
from hpsearch.storage.database import Database
from hpsearch.storage.studies import StoredStudy


def relocated(stored: StoredStudy, work: WorkFolder, database: Database) -> StoredStudy:
    """Update the study's paths. A wrong file is later refused by its content, but a wrong folder is not."""
    config, former = stored.definition.config, stored.definition.workdir
    has_come_along = database.url == urls.storage_url(None, work)  # If not, the study is another host's.

    def where(path: Path) -> Path:
        is_gone = not os.access(path, os.F_OK)
        if former is None:  # Release 0.1 did not record it.
            return _beside(work, path) if is_gone and path != config.command_folder else path
        new = Path(os.path.normpath(work.root / os.path.relpath(path, former)))
        is_copied = has_come_along and os.access(former, os.F_OK) and path.is_relative_to(former.parent)
        may_differ = (is_gone and has_come_along) if path == config.command_folder else (is_gone or is_copied)
        return new if may_differ and _is_the_owners(new, work) else path

    definition = stored.definition.model_copy(update={"config": config.with_paths(where)})
    return replace(stored, definition=definition)


def _beside(work: WorkFolder, path: Path) -> Path:
    """Look for the longest possible end of the path in the folder that holds the work folder."""
    guesses = (work.root.parent.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
    return next((guess for guess in guesses if _is_the_owners(guess, work)), path)


def _is_the_owners(path: Path, work: WorkFolder) -> bool:
    """Return whether the work folder's owner owns the path, since we must not run a stranger's code."""
    with suppress(OSError):
        return path.stat().st_uid == work.root.stat().st_uid
    return False
