"""What a user's own task adds to an exported model."""

import shutil

from hpsearch.inference.card import CODE, FILES, weights_name
from hpsearch.inference.ensemble import open_task, read_weights, start_ensemble
from hpsearch.protocol.events import Finished
from hpsearch.protocol.jobs import ExportFiles
from hpsearch.tasks.user_code import source_files
from hpsearch.training import tensors
from hpsearch.training.reporter import Reporter
from hpsearch.training.runtime import Runtime


def export_files(job: ExportFiles, reporter: Reporter, runtime: Runtime) -> Finished:
    """A task's code, its complete weights, and the files that it adds."""
    assert job.config.task
    task = open_task(job, reporter)
    for name, path in source_files(job.config.task).items() if job.config.code_file else []:
        (job.output / CODE / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, job.output / CODE / name)
    for index, member in enumerate(job.members):  # whole, where the study keeps the frozen ones apart
        tensors.save(read_weights(member, runtime), job.output / weights_name(index))
    (job.output / FILES).mkdir(exist_ok=True)
    task.export(start_ensemble(job, task, reporter, runtime).networks[0].model, job.output / FILES)
    return Finished(outcome="complete")
