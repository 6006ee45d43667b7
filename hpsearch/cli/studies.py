"""`list`, `stop` and `delete` manage studies and their workers."""

import sys
from typing import Annotated

import typer

from hpsearch.cli.options import HERE, Name, Place
from hpsearch.cli.output import show
from hpsearch.errors import InputError, nearest
from hpsearch.util.text import aligned, for_terminal
from hpsearch.util.units import count


def list_studies(place: Place = HERE) -> None:
    """List the studies in the database."""
    from hpsearch.api import places
    from hpsearch.reports import wording
    from hpsearch.storage import studies

    database = places.open_database(places.work_folder(place.workdir), place.storage)
    rows = [["study", "trials", "best", "workers"]]
    for name in studies.names(database, only_ours=False):
        stored = studies.find(database, name)
        done = f"{wording.finished_count(stored.trials)}/{stored.definition.total_trials or '-'}"
        rows.append([name, done, wording.best(stored.definition, stored.ranked), str(len(stored.workers))])
    show(aligned(rows) if rows[1:] else "There are no studies.")


def stop(
    name: Name = None,
    worker: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this one, as status lists it.")
    ] = None,
    place: Place = HERE,
) -> None:
    """Ask a study's workers, on any host, to checkpoint and leave."""
    from hpsearch.storage import workers
    from hpsearch.storage.studies import require_original
    from hpsearch.worker import slurm

    result = place.load(name)
    require_original(result.stored)
    live = [record.id for record in result.stored.workers]
    if worker and worker not in live:
        raise InputError(f"there is no live worker {worker!r}; {nearest(worker, live)}")
    result.database.run(lambda connection: workers.ask_to_stop(connection, result.stored.definition, worker))
    show(f"Asked {count(1 if worker else len(live), 'worker')} to stop." if live else "No worker is running.")
    if not worker and (pending := slurm.cancel_pending(result.work, result.stored.name)):
        show(f"Cancelled {count(pending, 'waiting Slurm job')}.")


def delete(
    name: Name = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    place: Place = HERE,
) -> None:
    """Delete a study with its logs, checkpoints and weights."""
    from hpsearch.storage import management, studies
    from hpsearch.worker import slurm

    result = place.load(name)
    studies.require_ours(result.stored)
    what = f"study {result.stored.name} with its {count(len(result.stored.trials), 'trial')}"
    if not yes and sys.stdin.isatty():
        typer.confirm(for_terminal(f"Delete {what}?"), abort=True, err=True)
    if not result.stored.workers:
        slurm.cancel_pending(result.work, result.stored.name)
    doubt = management.delete(result.database, result.work, result.stored.name)
    show(f"Deleted {what}. {doubt}".rstrip())
