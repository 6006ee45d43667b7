"""`explain` agrees with `predict` on each mutant, finds a planted motif, and draws a page."""

import csv
import json
import random

import pandas as pd
import pytest

import hpsearch
from hpsearch.cli.demo import _MOTIFS
from hpsearch.errors import InputError
from tests.reports import browsing
from tests.support import Project

NAME = "=1+<img/src=planted>"
BEFORE, AFTER = "CATGCATTGACCGTAGCTAG", "GTCAGTTACGGATCCTAGCA"
READ = BEFORE + _MOTIFS["alpha"] + AFTER


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("explained"))
    project.reads(1200)
    params = {"filters": 32, "kernel_size": 9, "epochs": 4, "learning_rate": 0.01}
    project.run("run", project.study(params=params, trials=2, pruner="none", sampler="random"))
    project.write("new.fasta", f">{NAME}\n{READ}\n>empty\n\n>short\nACNU\n")
    return project


def mutants(sequence, table):
    places = zip(table["position"], table["to"], strict=True)
    return [f"{sequence[: place - 1]}{letter}{sequence[place:]}" for place, letter in places]


def test_the_planted_motif_stands_out_in_the_table_and_on_the_page(trained, browser):
    trained.run("explain", "new.fasta", "--memory-limit", "60MB", "--top", 2)
    table = pd.read_csv(trained.folder / "explanation.csv")
    assert table["id"].value_counts().to_dict() == {f"'{NAME}": 3 * len(READ), "short": 13}
    weights = table[table["id"] != "short"].groupby("position")["log_odds_change"].mean()
    assert set(weights.nsmallest(6).index) <= set(range(21, 31)) and table["output"][0] == "alpha"

    browser.get((trained.folder / "explanation.html").as_uri())
    assert f"Record {NAME}: alpha" in browsing.text(browser, "h2")
    assert not browsing.planted(browser) and not browsing.errors(browser)
    letters = "[...document.querySelectorAll('section:first-of-type .logo')]"
    script = f"return {letters}.map(letter => letter.getBoundingClientRect())"
    boxes, left = browser.execute_script(script), browser.find_element("css selector", "rect").rect
    tallest = max(boxes, key=lambda box: box["height"])
    assert 1 + round((tallest["x"] - left["x"]) / left["width"]) == weights.abs().idxmax()


def test_an_exported_ensemble_gives_what_predicting_each_mutant_does(trained, tmp_path):
    hpsearch.load(workdir=trained.work).export(tmp_path / "model", top=2)
    model = hpsearch.load_model(tmp_path / "model")
    table = model.explain([READ], labels=["beta", "alpha"])
    predicted = model.predict([READ, *mutants(READ, table[: 3 * len(READ)])], probabilities=True)
    for label, own in table.groupby("output"):
        plain, *changed = predicted[f"p_{label}"]
        assert own["prediction"].tolist() == pytest.approx([plain] * len(own), abs=1e-5)
        assert (own["change"] + plain).tolist() == pytest.approx(changed, abs=1e-5)
    with pytest.raises(InputError, match="did you mean 'alpha'"):
        model.explain([READ], labels="alpa")


@pytest.mark.parametrize(
    ("cells", "data", "column"),
    [
        (
            lambda one: [one.count("W") / 3, len(one) / 7],
            {"max_length": 16, "long_records": "windows"},
            "prediction_b",
        ),
        pytest.param(lambda one: [int("WW" in one), int("K" in one[:9])], {}, "p_b", marks=pytest.mark.slow),
    ],
    ids=["numbers in windows", "several labels"],
)
def test_other_targets_of_proteins(project, cells, data, column):
    rng = random.Random(0)
    proteins = ["".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=rng.randint(20, 40))) for _ in range(80)]
    with (project.folder / "proteins.csv").open("w") as file:
        csv.writer(file).writerows([["sequence", "a", "b"], *([one, *cells(one)] for one in proteins)])
    project.run("run", project.study(data={"train": "proteins.csv", "label_column": ["a", "b"]} | data))
    model, sequence = hpsearch.load(workdir=project.work).load_model(), proteins[0][:20] + "ACD"
    table = model.explain([sequence], labels="b")
    plain, *changed = model.predict([sequence, *mutants(sequence, table)], probabilities=True)[column]
    assert len(table) == 19 * 23 and (table["change"] + plain).tolist() == pytest.approx(changed, abs=1e-4)
    assert set(model.explain([sequence])["output"]) <= {"a", "b"}


def test_evaluate_scores_near_and_far_records_apart(trained):
    _, *rows = csv.reader((trained.folder / "reads.csv").read_text().splitlines())
    splits = hpsearch.load(workdir=trained.work).load_model().task.data.assignment
    seen, unseen = ([row for row, split in zip(rows, splits, strict=True) if split == n] for n in (0, 2))
    near = [f"{sequence[3:]}A,{label}" for sequence, label in seen[:20]]
    trained.write(
        "mixed.csv", "\n".join(["sequence,label", *near, *(f"{one},alpha" for one, _ in unseen[:30])])
    )
    found = json.loads(trained.run("evaluate", "--data", "mixed.csv", "--json").stdout)
    assert (found["near"]["records"], found["far"]["records"]) == (20, 30)
    assert found["accuracy"] == pytest.approx(
        0.4 * found["near"]["accuracy"] + 0.6 * found["far"]["accuracy"]
    )
    assert found["near"]["accuracy"] > 0.7 > found["far"]["accuracy"]
