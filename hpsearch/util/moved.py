"""The module names of release 0.1, which users' scripts, tasks and exported models may still import."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, and those that now hold its names.
_MOVED = {
    "hpsearch.data_options": ["config.data"],
    "hpsearch.demo": ["cli.demo"],
    "hpsearch.files": ["util.files"],
    "hpsearch.inference.model": ["api.trained_model"],
    "hpsearch.messages": ["protocol.jobs", "protocol.events"],
    "hpsearch.seeds": ["util.seeds"],
    "hpsearch.slurm_options": ["config.slurm"],
    "hpsearch.space": ["config.space"],
    "hpsearch.study_file": ["config.load"],
    "hpsearch.tasks.metrics": ["targets.metrics"],
    "hpsearch.text": ["util.text"],
    "hpsearch.units": ["util.units"],
}


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        for place in _MOVED[module.__name__]:
            names = vars(importlib.import_module(f"hpsearch.{place}"))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("_")})


def keep_released_names() -> None:
    sys.meta_path.append(_MovedModules())
