"""Amends modules as they are imported, so that a worker still does not import torch."""

import ctypes
import importlib
import os
import sys
from importlib.machinery import PathFinder

AMENDED = {"torch": "pretend_torch", "pynvml": "pretend_nvml", "hpsearch.memory.gpus": "pretend_nvml"}


class Amending:
    def find_spec(self, name, path, target=None):
        if name not in AMENDED:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def exec_module(module):
            if name == "torch":  # which looks for CUDA's hooks once, as it loads
                ctypes.CDLL(os.environ["PRETEND_CUDA_BACKEND"], ctypes.RTLD_GLOBAL)
            execute(module)
            getattr(importlib.import_module(AMENDED[name]), f"amend_{name.rpartition('.')[2]}")(module)

        spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, Amending())
