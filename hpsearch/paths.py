"""This module names every file in the work folder, and says where a command's results go."""

import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

DEFAULT_WORKDIR = Path("hpsearch-work")
RESUME_FOLDER = "hpsearch-resume"


def slug(name: str) -> str:
    """Turn a study's name into a harmless part of a file name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:40] or "study"


def destination(path: Path | str) -> Path:
    """Return where a command writes `path`. The current folder may be read-only, as in a container."""
    return Path(os.environ.get("HPSEARCH_OUTDIR", ""), os.path.expanduser(path))  # noqa: PTH111


@dataclass(frozen=True)
class TrialFolder:
    root: Path

    @property
    def log(self) -> Path:
        return self.root / "trial.log"

    @property
    def model(self) -> Path:
        """This file holds the best epoch's weights, once the trial is complete."""
        return self.root / "model.safetensors"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def user_files(self) -> Path:
        return self.root / "files"

    @property
    def resume(self) -> Path:
        """An objective keeps here what it needs only for resuming. It is removed when the trial ends."""
        return self.user_files / RESUME_FOLDER

    @property
    def replays(self) -> Path:
        """An objective that is called with this trial after the search gets a folder in here."""
        return self.root / "replays"

    @property
    def frozen_list(self) -> Path:
        """This file lists the digests of the frozen weights that the trial needs."""
        return self.root / "frozen.txt"

    def has_user_files(self) -> bool:
        return any(path.is_file() for path in self.user_files.rglob("*"))

    def checkpoint_bytes(self) -> int:
        with suppress(FileNotFoundError):  # Its worker has just replaced a checkpoint.
            files = [*self.checkpoints.glob("*/*"), *self.resume.rglob("*")]
            return sum(path.stat().st_size for path in files)
        return 0

    def lease(self, generation: int) -> Path:
        """Each owner of a trial writes to its own folder, so a former one overwrites nothing."""
        return self.checkpoints / f"lease-{generation:06}"


@dataclass(frozen=True)
class StudyFolder:
    root: Path

    @property
    def refit(self) -> Path:
        return self.root / "refit"

    @property
    def refit_leader(self) -> Path:
        """This file holds the number of the trial that was best when the refit was made."""
        return self.refit / "leader.txt"

    @property
    def ensemble(self) -> Path:
        """This file says whether the best trials do better together."""
        return self.root / "ensemble.json"

    @property
    def database(self) -> Path:
        """This file names the database that last ran trials here; another may have a copy of the study."""
        return self.root / "database.txt"

    @property
    def tensorboard(self) -> Path:
        return self.root / "tensorboard"

    @property
    def inputs(self) -> Path:
        """This folder is the ledger of the files that the study's code reads."""
        return self.root / "inputs"

    def has_user_files(self) -> bool:
        return any(path.is_file() for path in self.root.glob("trials/*/files/**/*"))

    def frozen(self, digest: str) -> Path:
        """Return the file of a tensor that training does not change. Many trials may share it."""
        return self.root / "frozen" / f"{digest}.safetensors"

    def unused_frozen(self) -> list[Path]:
        """List the frozen files before reading who uses them, since a trial names one before writing it."""
        stored, used = list(self.root.glob("frozen/*.safetensors")), set()
        for path in self.root.glob("*/*/frozen.txt") if stored else ():
            with suppress(FileNotFoundError):
                used.update(path.read_text().split())
        return [path for path in stored if path.stem not in used]

    def trial(self, number: int) -> TrialFolder:
        return TrialFolder(self.root / "trials" / str(number))


class WorkFolder:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).expanduser().absolute()
        self.cache = self.root / "cache"
        self.sqlite = self.root / "studies.db"
        self.postgres = self.root / "postgres"
        self.postgres_url = self.postgres / "url"
        self.postgres_certificate = self.postgres / "root.crt"

    def slurm(self, study_name: str) -> Path:
        """Return the folder of a study's job script and logs. Its jobs are named after the folder."""
        mark = zlib.crc32(os.fsencode(f"{self.root} {study_name}"))
        return self.root / "slurm" / f"{slug(study_name)}-{mark:08x}"

    def code(self, study_name: str) -> Path:
        """Return the folder for the objects that a script hands to a study."""
        return self.root / "code" / f"{slug(study_name)}-{zlib.crc32(study_name.encode()):08x}"

    def prepared_like(self, name: str) -> dict[str, list[Path]]:
        """Return the paths of each cache that the same `prepare` filled, from whichever files."""
        caches = self.cache / "tasks"
        names = [done.stem for done in caches.glob(f"{name.partition('-')[0]}-*.done")]
        return {name: list(caches.glob(f"{name}*")) for name in names}

    def study(self, folder_name: str) -> StudyFolder:
        return StudyFolder(self.root / "studies" / folder_name)
