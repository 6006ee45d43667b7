"""A zip archive that holds one file, which is read as if that were compressed."""

import zipfile
from pathlib import PurePosixPath
from typing import IO

from hpsearch.data.readers.faults import Misread
from hpsearch.util.text import listed

_BESIDE_THE_DATA = (".", "readme", "licen", "thumbs.db", "desktop.ini")


def only_file(file: IO[bytes]) -> str | None:
    """Its name, or None if this is no archive. A workbook is none, though it has the same form."""
    try:
        members = zipfile.ZipFile(file).infolist() if file.read(2) == b"PK" else None
    except zipfile.BadZipFile:
        members = None
    file.seek(0)
    names = [member.filename for member in members or [] if not member.is_dir()]
    if members is None or "[Content_Types].xml" in names:
        return None
    if "mimetype" in names:
        raise Misread("is an OpenDocument file; save it as xlsx or CSV")
    files = [name for name in names if not PurePosixPath(name).name.lower().startswith(_BESIDE_THE_DATA)]
    if len(files) != 1:
        advice = f"{listed(files)}; unpack it, and name the file to read" if files else "no data"
        raise Misread(f"is a zip archive with {advice}")
    return files[0]


def opened(file: IO[bytes], name: str) -> IO[bytes]:
    try:
        return zipfile.ZipFile(file).open(name)
    except (RuntimeError, zipfile.BadZipFile) as error:  # a password, or an unusual compression
        raise Misread(f"is a zip archive that must be unpacked first: {error}") from None
