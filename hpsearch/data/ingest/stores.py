"""Finding a source's store in the cache, and parsing the source if it is not there."""

from pathlib import Path

from hpsearch.data.cache import Progress, built_once, content_hash, key_of, stamp
from hpsearch.data.store import Store
from hpsearch.data_options import DataOptions, ReadOptions, Source, source_files
from hpsearch.errors import InputError


def open_store(
    source: Source, options: DataOptions, cache: Path, progress: Progress, *, labelled: bool = True
) -> Store:
    """The store of this source, parsed now if the cache lacks it. `labelled=False` ignores any labels."""
    files = source_files(source)
    paths = [path for path, _ in files]
    inputs = paths + ([options.labels] if options.labels and labelled else [])
    stamps = [stamp(path) for path in inputs]
    by_line = bool(options.labels) and source == options.train and len(files) == 1
    key = key_of(
        [content_hash(path, cache) for path in inputs],
        [label for _, label in files],
        options.model_dump(include=set(ReadOptions.model_fields) - {"labels"}),
        [labelled, by_line],
    )

    def build(folder: Path) -> None:
        from hpsearch.data.ingest.parse import ingest

        ingest(files, options, folder, progress, labelled=labelled, by_line=by_line)
        for path, before in zip(inputs, stamps, strict=True):
            if stamp(path) != before:
                raise InputError(f"{path}: changed while it was being read; try again once it is complete")

    return Store(built_once(cache / "stores" / key, build), paths)
