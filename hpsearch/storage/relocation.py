"""Finding a study's data and code after its project has been moved or copied."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpsearch.paths import WorkFolder
from hpsearch.storage import urls
from hpsearch.storage.database import Database
from hpsearch.storage.studies import StoredStudy


def relocated(stored: StoredStudy, work: WorkFolder, database: Database) -> StoredStudy:
    """A study knows the content of its files, so a wrong one is refused. It does not know a folder's."""
    config, former = stored.definition.config, stored.definition.workdir
    has_come_along = database.url == urls.storage_url(None, work)  # or this is another host's work folder

    def where(path: Path) -> Path:
        is_gone = not os.access(path, os.F_OK)
        if former is None:  # release 0.1 did not record it
            return _beside(work, path) if is_gone and path != config.command_folder else path
        new = Path(os.path.normpath(work.root / os.path.relpath(path, former)))
        is_copied = has_come_along and os.access(former, os.F_OK) and path.is_relative_to(former.parent)
        may_differ = (is_gone and has_come_along) if path == config.command_folder else (is_gone or is_copied)
        return new if may_differ and _is_the_owners(new, work) else path

    definition = stored.definition.model_copy(update={"config": config.with_paths(where)})
    return replace(stored, definition=definition)


def _beside(work: WorkFolder, path: Path) -> Path:
    """As much of the path's end as is found in the folder that holds the work folder."""
    guesses = (work.root.parent.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
    return next((guess for guess in guesses if _is_the_owners(guess, work)), path)


def _is_the_owners(path: Path, work: WorkFolder) -> bool:
    """We must not come upon a stranger's code."""
    with suppress(OSError):
        return path.stat().st_uid == work.root.stat().st_uid
    return False
