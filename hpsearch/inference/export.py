"""What a user's own task adds to an exported model."""

import shutil

from hpsearch.inference.card import CODE, FILES
from hpsearch.inference.ensemble import open_task, start_ensemble
from hpsearch.protocol.events import Finished
from hpsearch.protocol.jobs import ExportFiles
from hpsearch.tasks.user_code import source_files
from hpsearch.training.reporter import Reporter
from hpsearch.training.runtime import Runtime


def export_files(job: ExportFiles, reporter: Reporter, runtime: Runtime) -> Finished:
    """A task's code, and the files that it adds."""
    assert job.config.task
    task = open_task(job, reporter)
    for name, path in source_files(job.config.task).items() if job.config.code_file else []:
        (job.output / CODE / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, job.output / CODE / name)
    (job.output / FILES).mkdir(exist_ok=True)
    task.export(start_ensemble(job, task, reporter, runtime).networks[0].model, job.output / FILES)
    return Finished(outcome="complete")
