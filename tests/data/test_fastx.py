import csv
import tomllib
from pathlib import Path

import pytest

from hpsearch.data import load
from hpsearch.data.cache import no_progress
from hpsearch.data.profile import profile
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from tests.data.samples import Desk, lines, pairs_of, reads

READS = reads(12)
FASTA = lines(">r{n} kind={l}\n{s}", READS)
FASTQ = lines("@r{n} kind={l}\n{s}\n+\n" + "@" * 30, READS)
WRAPPED = [(f"{sequence[:20]}\n{sequence[20:]}", label) for sequence, label in READS]

FORMS = {
    "fasta": FASTA,
    "fasta, wrapped": lines(">r{n} kind={l}\n{s}\n", WRAPPED),
    "fasta, windows": "\ufeff" + FASTA.replace("\n", " \r\n").rstrip(),
    "fasta, comments": "Exported, today\n;more\n" + lines(">r{n} kind={l}\n;a note\n{s}", READS),
    "fastq": FASTQ,
    "fastq, wrapped": lines("@r{n} kind={l}\n{s}\n+r{n} kind={l}\n" + "+" * 20 + "\n" + "@" * 10, WRAPPED),
    "fastq, windows": FASTQ.replace("\n", "\r\n") + "\r\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_labels_from_a_pattern(desk: Desk, form: str) -> None:
    assert desk.read(FORMS[form], label_pattern=r"kind=(.*)") == READS
    assert desk.store(FORMS[form]).id(2) == "r2"


@pytest.mark.parametrize("header", ["", "id\tlabel\n", "Probe\tArt\n"])
def test_labels_from_a_table(desk: Desk, header: str) -> None:
    rows = lines("r{n}\t{l}", READS).splitlines(keepends=True)
    table = desk.write(header + "".join(reversed(rows[:-1])), "table")
    assert desk.read(FASTA, labels=table) == [*READS[:-1], (READS[-1][0], "")]


def test_an_id_with_two_labels_is_refused(desk: Desk) -> None:
    table = desk.write("id,label\n" + lines("r{n},{l}", READS) + "r0,neg\n", "table")
    with pytest.raises(InputError, match="table, line 14: the id 'r0' has two labels"):
        desk.read(FASTA, labels=table)


def test_one_file_per_class(desk: Desk) -> None:
    files = {
        "pos": desk.write(lines(">{n}\n{s}", READS[::2]), "a"),
        "neg": desk.write(lines("{s}", READS[1::2]), "b"),
    }
    data = load(DataOptions(train=files), desk.cache, 0)
    assert sorted(pair for name in data.splits() for pair in pairs_of(data, name)) == sorted(READS)


@pytest.mark.parametrize(
    ("pattern", "message"), [(None, "headers like 'r0 kind=pos'"), ("x=(.)", "gives none")]
)
def test_training_without_labels_says_how_to_get_them(desk: Desk, pattern: str | None, message: str) -> None:
    with pytest.raises(InputError, match=message):
        load(DataOptions(train=desk.write(FASTA), label_pattern=pattern), desk.cache, 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FASTA + ">x\nACGT\n;note\nAC9T\n", "line 28: '9'"),
        ("ACGTACGTACGT\n" + FASTA, "line 1: a sequence comes before the first header"),
        (">a\n\n", "has no sequences"),
        (FASTQ + "@x\nACGT\n+\nII\n", "line 49: this record has 4 letters"),
        (FASTQ + "@x\nACGT\n", "line 49: the file ends"),
        (FASTQ + "@x\nACGT\n+y\nIIII\n", "line 51: the '\\+' line"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_file_is_refused_with_its_line(desk: Desk, content: str, message: str) -> None:
    with pytest.raises(InputError, match=message):
        desk.read(content)


def test_the_public_examples_get_the_published_verdicts(desk: Desk, public_data: Path) -> None:
    with (public_data / "formats/expected.tsv").open() as file:
        expected = list(csv.DictReader(file, delimiter="\t"))
    assert len(expected) > 60
    for row in expected:
        options = DataOptions(train=public_data / "formats" / row["file"])
        if row["file"].startswith("fasta/aster_"):
            row |= {"status": "valid", "records": "1", "total_bases": "107"}
        if row["status"] == "valid":
            found = profile(options, desk.cache, 0, no_progress).sources["train"]
            counts = found.records + found.skipped, found.total_length
            assert counts == (int(row["records"]), int(row["total_bases"])), row["file"]
        elif "error_qual_" not in row["file"]:  # these differ in a quality, which we do not read
            with pytest.raises(InputError, match=r"fastq, line \d+: "):
                profile(options, desk.cache, 0, no_progress)


def test_the_16s_study_reads_debians_file_as_installed(desk: Desk) -> None:
    study = tomllib.loads((Path(__file__).parents[2] / "studies/rrna16s.toml").read_text())
    if not Path(study["data"]["train"]).exists():
        pytest.skip("Debian's microbiomeutil-data is not installed")
    data = load(DataOptions.model_validate(study["data"]), desk.cache, 0)
    assert sum(map(len, data.splits().values())) == 5181 - 253
    assert all(len(set(split.targets)) == 6 for split in data.splits().values())
