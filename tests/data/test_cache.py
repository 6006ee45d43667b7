import gzip
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock, patch

import pytest

from hpsearch.data import cache, load
from hpsearch.data.ingest import parse
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from tests.data.samples import Desk, as_csv, lines, pairs_of, reads

READS = reads(40)


@pytest.fixture
def parser(monkeypatch: pytest.MonkeyPatch) -> Mock:
    spy = Mock(wraps=parse.ingest)
    monkeypatch.setattr(parse, "ingest", spy)
    return spy


def test_a_file_is_parsed_once_whatever_its_name_seed_or_cropping(desk: Desk, parser: Mock) -> None:
    desk.load(READS)
    desk.load(READS, seed=1, max_length=9)
    load(DataOptions(train=desk.write(as_csv(READS), "copy")), desk.cache, 0)
    assert parser.call_count == 1


def test_workers_that_start_together_parse_once(desk: Desk, parser: Mock) -> None:
    options = DataOptions(train=desk.write(as_csv(READS)))
    with ThreadPoolExecutor(4) as pool:
        fingerprints = set(pool.map(lambda _: load(options, desk.cache, 0).fingerprint, range(4)))
    assert (len(fingerprints), parser.call_count) == (1, 1)


def test_an_edit_that_keeps_size_and_time_is_noticed(desk: Desk) -> None:
    path = desk.write(as_csv(READS))
    before = path.stat()
    assert load(DataOptions(train=path), desk.cache, 0).labels == ["neg", "pos"]
    desk.write(as_csv(READS).replace("pos", "yes"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load(DataOptions(train=path), desk.cache, 0).labels == ["neg", "yes"]


def test_a_settled_file_is_not_hashed_again(desk: Desk, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(cache, "_CLOCK_TICK_NS", 0)
    path = desk.write("one")
    first = cache.content_hash(path, desk.cache)
    with patch("xxhash.xxh3_128", side_effect=AssertionError):
        assert cache.content_hash(path, desk.cache) == first
    assert cache.content_hash(desk.write("other"), desk.cache) != first


def test_a_file_that_grows_while_it_is_read_is_refused(desk: Desk) -> None:
    path = desk.write(as_csv(READS))
    with pytest.raises(InputError, match="changed while it was being read"):
        load(DataOptions(train=path), desk.cache, 0, lambda *_: os.utime(path, (0, 0)))
    assert not [entry for entry in (desk.cache / "stores").iterdir() if entry.is_dir()]


def test_a_damaged_store_and_a_killed_build_are_replaced(desk: Desk) -> None:
    expected = pairs_of(data := desk.load(READS), "train")
    folder = data.source.folder
    (folder / "sequences/values").unlink()
    assert pairs_of(desk.load(READS), "train") == expected
    folder.with_name(f"{folder.name}.done").unlink()
    (folder / "store.json").write_text("{")
    assert pairs_of(desk.load(READS), "train") == expected


def test_the_fingerprint_follows_content_options_and_split_only(desk: Desk, tmp_path: Path) -> None:
    fingerprint = desk.load(READS).fingerprint
    elsewhere = desk.write(gzip.compress(lines(">r {l}\n{s}", READS).encode()), "reads.fa.gz")
    assert (
        load(DataOptions(train=elsewhere, label_pattern=" (.*)"), tmp_path / "b", 0).fingerprint
        == fingerprint
    )
    others = [
        desk.load(READS, seed=1),
        desk.load(READS, max_length=9),
        desk.load(READS, class_weights="balanced"),
        desk.load([("A" * 30, "pos"), *READS[1:]]),
    ]
    assert len({fingerprint, *(data.fingerprint for data in others)}) == 5


def test_a_warm_load_imports_no_parser_and_starts_no_thread(desk: Desk) -> None:
    data = desk.load(READS)
    assert not data.train.sequences.values.flags.writeable
    script = (
        "import sys, threading, pathlib, hpsearch.data, hpsearch.data_options as o\n"
        "data = hpsearch.data.load(o.DataOptions(train=sys.argv[1]), pathlib.Path(sys.argv[2]), 0)\n"
        "heavy = {'pyarrow', 'pandas', 'torch', 'scipy', 'openpyxl', 'xopen', 'filetype', 'filelock'}\n"
        "print(data.fingerprint, sorted(heavy & {*sys.modules}), threading.active_count())"
    )
    command = [sys.executable, "-c", script, str(desk.folder / "train"), str(desk.cache)]
    assert subprocess.check_output(command, text=True).strip() == f"{data.fingerprint} [] 1"


def test_progress_reaches_the_end_of_the_file(desk: Desk) -> None:
    path, progress = desk.write(as_csv(READS)), Mock()
    load(DataOptions(train=path), desk.cache, 0, progress)
    progress.assert_any_call("Reading data", path.stat().st_size, path.stat().st_size)
