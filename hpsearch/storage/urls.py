"""This module handles storage URLs. A password leaves it only on its way to the database."""

import re
from pathlib import Path

import psutil
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder

_SECRET_KEYS = ("password", "sslpassword")
_LOCAL_FILE_SYSTEMS = re.compile(
    r"ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|jfs|nilfs2|reiserfs|(tmp|ram|root|ecrypt|au)fs|overlay"
    r"|apfs|hfs|ntfs3?|refs|vfat|exfat"
)


def storage_url(storage: str | None, work: WorkFolder) -> URL:
    """Return the URL given, or else that of `hpsearch db start`, or else the work folder's SQLite file."""
    if not storage and work.postgres_url.exists():
        own = storage_url(work.postgres_url.read_text(encoding="utf-8").strip(), work)
        here = {"sslrootcert": str(work.postgres_certificate)}  # This host may have the folder elsewhere.
        return own.update_query_dict({key: here[key] for key in here.keys() & own.query.keys()})
    if not storage:
        return URL.create("sqlite", database=str(work.sqlite))
    try:
        url = make_url(storage)
    except (ArgumentError, ValueError):
        raise InputError("--storage: write sqlite:///FILE or postgresql://USER@HOST:PORT/DATABASE") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in f"{url.host}{url.database}":
            raise InputError("--storage: write an @ in the password as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise InputError(f"--storage: {url.get_backend_name()} is not supported; use SQLite or PostgreSQL")
    if not url.database or url.database == ":memory:":
        raise InputError("--storage: SQLite needs a file, like sqlite:///studies.db")
    if not re.fullmatch(r"\d+\.?\d*", str(url.query.get("timeout", 0))):
        raise InputError("--storage: its timeout must be a number of seconds")
    query = {key: url.query[key] for key in url.query.keys() & {"timeout"}}
    return URL.create("sqlite", database=str(Path(url.database).expanduser().absolute()), query=query)


def has_secret(url: URL) -> bool:
    return bool(url.password or url.query.keys() & _SECRET_KEYS)


def public(url: URL) -> str:
    """Return the URL without its password."""
    bare = URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database, url.query)
    return bare.difference_update_query(_SECRET_KEYS).render_as_string()


def from_work_folder(url: URL, work: WorkFolder) -> str:
    """Name the database in a way that stays true when the work folder moves, or its own server does."""
    bare = url.set(query={})
    if url.get_backend_name() == "sqlite":
        file, root = Path(url.database or "").resolve(), work.root.resolve()
        return str(file.relative_to(root) if file.is_relative_to(root) else file)
    return (
        "the server of hpsearch db start" if bare == storage_url(None, work).set(query={}) else public(bare)
    )


def file_system(path: Path) -> str:
    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)
    ]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return innermost.fstype if innermost else ""


def on_network_file_system(path: Path) -> bool:
    """Return True for any file system that is not known to be local."""
    return not _LOCAL_FILE_SYSTEMS.fullmatch(file_system(path).lower())
