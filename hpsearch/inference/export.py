"""This job writes what a user's own task adds to an exported model."""

import shutil
from pathlib import Path

import cloudpickle

from hpsearch.config.references import PICKLED, Header
from hpsearch.devices.runtime import Runtime
from hpsearch.inference.card import CODE, FILES, weights_name
from hpsearch.inference.ensemble import open_task, read_weights, start_ensemble
from hpsearch.inference.jobs import ExportFiles
from hpsearch.inference.needs import Needs, needed_options
from hpsearch.protocol.events import Finished
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.task import Task
from hpsearch.tasks.user_code import source_files
from hpsearch.training.saving import tensors


def export_files(job: ExportFiles, reporter: Reporter, runtime: Runtime) -> Finished:
    """Write the task's code, its complete weights, and the files that it adds."""
    assert job.config.task
    task = open_task(job, reporter)
    # The export includes frozen weights, which the study keeps apart.
    for index, member in enumerate(job.members):
        tensors.save(read_weights(member, runtime), job.output / weights_name(index))
    (job.output / FILES).mkdir(exist_ok=True)
    models = start_ensemble(job, task, reporter, runtime).models
    task.export(models[0], job.output / FILES)
    for index, model in enumerate(models):  # Hugging Face's models and adapters have a format of their own.
        if save := getattr(model, "save_pretrained", None):
            with runtime.unlimited():
                save(job.output / f"member-{index}" if models[1:] else job.output)
    options = needed_options(type(task), job.config.options)
    sources = job.description.sources
    for name, path in source_files(job.config.task).items() if job.config.code_file else []:
        (copy := job.output / CODE / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == PICKLED:
            with runtime.unlimited():
                _pickle_for_predicting(type(task), Header.read(path), copy)
            sources = {key: sources[key] for key in sources.keys() - Header.read(path).digests.keys()}
        else:
            shutil.copyfile(path, copy)
    return Finished(outcome="complete", result={"options": options, "sources": sources})


def _pickle_for_predicting(kind: type[Task], header: Header, file: Path) -> None:
    """Pickle only what predicting needs. The modules that stood beside the script lie beside this file."""
    Needs(kind).prune()
    bare = Header(python=header.python, path=[], modules=header.modules, digests={})
    file.write_bytes(bare.model_dump_json().encode() + b"\n" + cloudpickle.dumps(kind))
