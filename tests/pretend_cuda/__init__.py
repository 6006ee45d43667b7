"""Pretend GPUs, for a CPU build of torch: real values, CUDA's autocast rules, counted memory and real OOMs.

A copy on a side stream fails if it is unpinned or races. They show nothing of kernels, fragmentation, late
errors or time. A process has them if it is started with `Machine.environment`.
"""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from hpsearch.util.units import MB
from tests.support import require

HERE = Path(__file__).parent


def backend():
    """Compiled once for each source and version of torch."""
    import torch

    require(shutil.which("g++") and not torch.backends.cuda.is_built(), "g++, and a CPU build of torch")
    source, root = HERE / "backend.cpp", torch.__path__[0]
    key = hashlib.sha256(source.read_bytes() + root.encode() + torch.__version__.encode()).hexdigest()[:16]
    library = Path(tempfile.gettempdir()) / f"hpsearch-pretend-cuda-{os.getuid()}-{key}.so"
    with FileLock(library.with_suffix(".lock")):
        if not library.exists():
            command = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", source, f"-I{root}/include"]
            linking = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lc10", "-ltorch_cpu"]
            subprocess.run([*command, *linking, "-o", library.with_suffix(".new")], check=True)
            library.with_suffix(".new").rename(library)
    return library


class Machine:
    """Its cards can be changed at any time. A process reads them when it starts CUDA or asks NVML."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.environment = {
            "PRETEND_CUDA": str(folder),
            "PRETEND_CUDA_BACKEND": str(backend()),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE / "site"), os.environ.get("PYTHONPATH")])),
        }
        self.has({})

    def has(self, *cards):
        """A dict for each card, with any of the fields of `Card` in site/pretend_cards.py."""
        named = [{"uuid": f"GPU-{index}", "total": 4000 * MB} | card for index, card in enumerate(cards)]
        (self.folder / "new").write_text(json.dumps(named))
        (self.folder / "new").replace(self.folder / "cards.json")
