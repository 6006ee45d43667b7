import json
from pathlib import Path

import pytest

from hpsearch.cli.init import init
from hpsearch.cli.inspect import inspect
from hpsearch.config.load import read_study
from hpsearch.data import load
from hpsearch.errors import InputError
from tests.data.samples import Desk, as_csv, lines, pairs_of, reads

READS = reads(40)
Output = pytest.CaptureFixture[str]


@pytest.fixture
def desk(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Desk:
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)


def test_inspect_as_json(desk: Desk, capsys: Output) -> None:
    inspect(desk.write(as_csv([*READS, ("ACGT", "pos"), ("", "neg")])), as_json=True)
    out, err = capsys.readouterr()
    found = json.loads(out)
    expected = {"records": 41, "skipped": 1, "total_length": 1204, "max_length": 30, "format": "CSV"}
    assert found.items() >= expected.items()
    assert (found["classes"], sum(found["splits"].values())) == ({"neg": 20, "pos": 21}, 41)
    assert sum(part["records"] for part in found["histogram"]) == 41
    assert err == "warning: data: skipped 1 record with no sequence, at line 43\n"


def test_inspect_describes_a_file_without_labels(desk: Desk, capsys: Output) -> None:
    path = desk.write(lines(">r{n} {l}\n{s}", READS))
    inspect(path, as_json=True)
    out, err = capsys.readouterr()
    assert json.loads(out)["classes"] == {} and "data.label_pattern" in err
    inspect(path, ["label_pattern=pos|neg"])
    assert "FASTA" in capsys.readouterr().out


def test_inspect_checks_the_files_of_a_study_together(desk: Desk, capsys: Output) -> None:
    desk.write(as_csv(READS), "a")
    desk.write(as_csv(READS[:4]), "b")
    inspect(desk.write('\ufeffname = "x"\r\n[data]\r\ntrain = "a"\r\ntest = "b"\r\n', "study.toml"))
    assert "4 of 4 test records are also in the train file" in capsys.readouterr().err


def test_inspect_refuses_ids_as_labels(desk: Desk) -> None:
    with pytest.raises(InputError, match="looks like an id"):
        inspect(desk.write("sequence,label\n" + lines("{s},r{n}", READS)))


def test_labels_stay_text_on_the_screen(desk: Desk, capsys: Output) -> None:
    inspect(desk.write(as_csv(reads(6, ["[bold]x[/b]", "\x1b[2Jy"]))))
    out, err = capsys.readouterr()
    assert "[bold]x[/b]" in out and r"\x1b[2Jy" in out and "\x1b" not in out + err


def test_written_splits_are_those_of_a_study_and_inert_in_a_spreadsheet(desk: Desk) -> None:
    pairs = reads(40, ["=cmd()", "-1"])
    inspect(desk.write(as_csv(pairs)), write_splits=Path("splits"))
    data = desk.load(pairs)
    for name in "train", "validation", "test":
        assert desk.read(Path(f"splits/{name}.csv")) == pairs_of(data, name)
    assert ",'=cmd()\n" in Path("splits/train.csv").read_text()
    with pytest.raises(InputError, match="already exists"):
        inspect(Path("data"), write_splits=Path("splits"))


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("reads.csv", as_csv(READS), []),
        ('it\'s "odd" \\ é.csv', as_csv(READS), []),
        ("reads.fa", lines(">r{n}|{l}\n{s}", READS), []),
        ("reads.tsv", "seq\tkind\tsite\n" + lines("{s}\t{l}\there", READS), ["data.label_column=kind"]),
    ],
    ids=["csv", "odd name", "guessed pattern", "settings"],
)
def test_a_file_from_init_loads_as_it_is(desk: Desk, name: str, content: str, settings: list[str]) -> None:
    init(desk.write(content, name), Path("studies/new.toml"), settings)
    study = read_study(Path("studies/new.toml"))
    assert study.data is not None
    assert load(study.data, desk.cache, study.seed).fingerprint == desk.load(READS).fingerprint


def test_init_writes_a_pattern_as_it_is_typed(desk: Desk) -> None:
    init(desk.write(lines(">r{n} {l}\n{s}", READS), "reads.fa"), None, [r"data.label_pattern=\s(\w+)"])
    assert r"label_pattern = '\s(\w+)'" in Path("reads.toml").read_text()


def test_init_writes_any_class_name(desk: Desk) -> None:
    first, second = (desk.write(lines(">r{n}\n{s}", reads(30, seed=n)), f"{n}.fa") for n in range(2))
    init(first, Path("new.toml"), [rf"""data.train={{"a.b c" = '{first}', "\u001b" = '{second}'}}"""])
    assert list(read_study(Path("new.toml")).data.train) == ["a.b c", "\x1b"]


def test_init_fits_the_study_to_the_data_and_overwrites_nothing(desk: Desk) -> None:
    path = desk.write(as_csv(reads(40, "a") + reads(3, "b", length=30_000)), "long.csv")
    init(path)
    study = read_study(Path("long.toml"))
    assert study.data is not None
    assert (study.metric, study.data.class_weights, study.data.windows) == ("f1_macro", "balanced", True)
    with pytest.raises(InputError, match="already exists"):
        init(path)
