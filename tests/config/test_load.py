import pytest

from hpsearch.config.load import parse_settings, read_study
from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError
from tests.support import ROOT

STUDY = 'name = "caf\u00e9"\ntimeout = "2h"\n\n[data]\ntrain = "reads.csv"\n\n[params]\nepochs = 3\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "reads.csv").touch()
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_however_it_was_saved(folder, encoding, line_end):
    (folder / "s.toml").write_bytes(STUDY.replace("\n", line_end).encode(encoding))
    config = read_study(folder / "s.toml")
    assert (config.name, config.timeout, config.params) == ("caf\u00e9", 7200, {"epochs": 3})
    assert config.data.train == folder / "reads.csv"


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3), ("utf-16-le", 1)])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_another_encoding_is_refused_with_its_line(folder, encoding, line, line_end):
    text = "# A study\n\n" + (STUDY if encoding == "cp1252" else STUDY.replace("\u00e9", "e"))
    (folder / "s.toml").write_bytes(text.replace("\n", line_end).encode(encoding))
    with pytest.raises(InputError, match=f"s.toml, line {line}: .*save it as UTF-8"):
        read_study(folder / "s.toml")


def test_pasted_spaces_and_an_emoji(folder):
    name = "\U0001f469\u200d\U0001f52c"
    (folder / "s.toml").write_text(STUDY.replace(" = ", "\xa0=\xa0").replace("caf\u00e9", name))
    assert read_study(folder / "s.toml").name == name


def test_a_tilde_is_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    (folder / "deep").mkdir()
    (folder / "deep/s.toml").write_text(STUDY.replace("reads.csv", "~/reads.csv"))
    assert read_study(folder / "deep/s.toml").data.train == folder / "reads.csv"


def test_a_data_file_is_the_default_study(folder):
    (folder / "run.2.csv.gz").touch()
    config = read_study(folder / "run.2.csv.gz")
    assert (config.name, config.data.train) == ("run.2", folder / "run.2.csv.gz")


def test_settings_are_toml_or_text(folder):
    (folder / "s.toml").write_text(STUDY)
    settings = ["name=2024", "sampler=random", "params.filters=[8, 16]", "dropout={low=0,high=0.5}"]
    config = read_study(folder / "s.toml", parse_settings(settings))
    assert (config.name, config.sampler) == ("2024", "random")
    assert config.params == {"epochs": 3, "filters": [8, 16], "dropout": {"low": 0, "high": 0.5}}


def test_a_path_given_with_set_starts_from_the_current_folder(folder, monkeypatch):
    (folder / "s.toml").write_text(STUDY)
    (folder / "elsewhere").mkdir()
    (folder / "elsewhere/other.csv").touch()
    monkeypatch.chdir(folder / "elsewhere")
    assert (
        read_study(folder / "s.toml", {"data.test": "other.csv"}).data.test == folder / "elsewhere/other.csv"
    )
    assert read_study(folder / "s.toml", {"data.test": "reads.csv"}).data.test == folder / "reads.csv"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("timeout", f"seed = {2**64}\ntimeout", "seed: should be less than 18446744073709551616"),
        ("timeout", f"trials = {2**63}\ntimeout", "trials: should be less than"),
        pytest.param("timeout", f"seed = {'9' * 5000}\ntimeout", "not valid TOML", id="digits"),
        pytest.param(
            "timeout", f"options.a = {'[' * 5000}{']' * 5000}\ntimeout", "at most 100 deep", id="lists"
        ),
        pytest.param("timeout", f"options{'.a' * 300} = 1\ntimeout", "at most 100 deep", id="tables"),
        ("timeout", "timout", "timout: unknown key; did you mean 'timeout'"),
        ("train =", "trian =", "data.trian: unknown key; did you mean 'train'"),
        ("[params]", "trials = 3\n[params]", "trials belongs at the top"),
        ("reads.csv", "absent.csv", "data.train: no such file: .*absent.csv"),
        ('"2h"', '"soon"', "timeout: 'soon' is not a length of time"),
        ('timeout = "2h"', "trials = 0", "trials: should be greater than or equal to 1, not 0"),
        ('timeout = "2h"', 'sampler = "bayes"', "sampler: unknown 'bayes'.*FILE.py:NAME"),
        ('timeout = "2h"', 'task = "model.py"', "FILE.py:NAME"),
        ('timeout = "2h"', 'task = "model.py:Task"', "task: no such file"),
        ('timeout = "2h"', 'objective = "reads:f"', "needs direction"),
        ('name = "caf\u00e9"', "", "name is missing"),
        ('[data]\ntrain = "reads.csv"', "", "data.train is missing"),
        ('"2h"', "\u201c2h\u201d", "line 2.*straight quotes"),
    ],
)
def test_mistakes_get_one_clear_line(folder, old, new, message):
    (folder / "s.toml").write_text(STUDY.replace(old, new))
    with pytest.raises(InputError, match=message) as error:
        read_study(folder / "s.toml")
    assert "\n" not in str(error.value)


def test_every_key_is_in_the_manual():
    manual = (ROOT / "docs/study-file.md").read_text()
    assert [
        key for key in StudyConfig.model_fields if f"{key}`" not in manual and f"{key}]" not in manual
    ] == []
