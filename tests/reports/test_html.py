import pytest

from hpsearch.errors import InputError
from hpsearch.reports.html import figures
from hpsearch.reports.html.page import render
from hpsearch.reports.importance import estimate
from tests.harness import invoke
from tests.reports import made_up
from tests.reports.browsing import drawn, errors, planted, text, wait_for_text
from tests.reports.made_up import MARKUP, trial


@pytest.fixture
def view(browser, tmp_path):
    def view(result):
        path = tmp_path / "report.html"
        path.write_text(render(result.stored), encoding="utf-8")
        browser.get(path.as_uri())
        assert errors(browser) == []

    return view


@pytest.mark.slow
def test_a_real_search_has_every_section(project, browser):
    project.run("run", project.study(trials=2))
    assert project.run("report").stdout == "test-report.html\n"
    browser.get((project.folder / "test-report.html").as_uri())

    best = project.optuna_study().best_trial
    assert f"Best trial: {best.number}" in text(browser, "#best")
    assert drawn(browser, "history-plot")[-1]["y"] == [one.value for one in project.trials()]
    assert drawn(browser, "curves-plot")[-1]["y"][:-1] == list(best.intermediate_values.values())
    assert drawn(browser, "memory-plot")[-1]["x"] == [best.user_attrs["peak_memory_mb"]]
    assert text(browser, ".matrix th[scope=row]").split() == ["alpha", "beta", "delta", "gamma"]
    right, wrong = (sum(map(int, text(browser, f".matrix .{kind}").split())) for kind in ("right", "wrong"))
    assert right / (right + wrong) == pytest.approx(best.value)
    assert "validation split" in text(browser, "#confusion")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert errors(browser) == []


def test_recoveries_and_losses_are_told_and_users_text_stays_text(view, browser, tmp_path):
    view(made_up.eventful(tmp_path, name=MARKUP))
    assert "Trial 1 2 out-of-memory errors 1 restart" in text(browser, "#recoveries")
    assert "Trial 3 Does not fit: needs about 900 MB" in text(browser, "#recoveries")
    assert text(browser, ".matrix .right, .matrix .wrong").split() == ["8", "2", "10"]
    assert {"does not fit", "diverged", "error"} < {trace["name"] for trace in drawn(browser, "history-plot")}

    assert MARKUP[:19] in text(browser, ".matrix")
    for place in ("h1", "#best", ".mistakes", "#recoveries", "#trials"):
        assert MARKUP in text(browser, place)
    assert "Too few trials to tell" in text(browser, "#importance")
    browser.execute_script("Plotly.Fx.hover('memory-plot', [{curveNumber: 2, pointNumber: 0}])")
    wait_for_text(browser, '<a href="/planted">a</a>', ".hovertext")
    assert planted(browser) == []


@pytest.mark.parametrize(
    ("trials", "explanation"),
    [
        ([], "the run ended first"),
        ([trial(outcome="running", curve=[0.5])], "the run ended first"),
        ([trial(outcome="error", reason="KeyError: x")], "trial 0 failed (KeyError: x)"),
        ([trial(0.2, "pruned")], "every finished trial was pruned"),
    ],
)
def test_without_a_complete_trial_it_says_why(tmp_path, trials, explanation):
    assert f"No trial has completed: {explanation}" in render(made_up.study(tmp_path, trials).stored)


def test_one_trial_of_a_users_objective(view, browser, tmp_path):
    own = trial(2.5, params={}, micro_batch="auto", peak_memory_mb=[1], best_epoch="last")
    view(made_up.study(tmp_path, [own], metric="cost", direction="minimize", objective="model.py:train"))
    assert "Complete: cost 2.5." in text(browser, "#best")
    assert "validation" not in text(browser)
    assert "Confusion" not in text(browser)


@pytest.mark.slow
def test_hundreds_of_trials_with_a_minimised_metric_and_conditional_parameters(view, browser, tmp_path):
    trials = [*made_up.many(200, rate=MARKUP), trial(float("inf"), curve=[float("inf")])]
    result = made_up.study(tmp_path, trials, metric="loss", direction="minimize")
    view(result)
    best_so_far = drawn(browser, "history-plot")[0]["y"]
    assert best_so_far == sorted(best_so_far, reverse=True)
    assert best_so_far[-1] == result.study.best_value
    shares = estimate(result.stored).shares
    assert shares.keys() == {MARKUP, "layers", "width"}
    assert shares[MARKUP] > 0.8
    assert MARKUP[:19] in text(browser, "#importance .ytick") and planted(browser) == []
    assert len(drawn(browser, "curves-plot")) == 6
    assert len(browser.find_elements("css selector", "#trials tr")) == 202


def test_thousands_of_unnamed_classes_are_a_plot_of_the_filled_cells(view, browser, tmp_path):
    cells = [[index, index, 1] for index in range(2000)] + [[7, 2000, 3]]
    view(made_up.study(tmp_path, [trial(0.9, confusion=cells)]))
    assert len(drawn(browser, "confusion-plot")[0]["x"]) == 2001
    assert text(browser, ".mistakes td").split() == ["7", "2000", "3"]


def test_curves_count_epochs_when_an_epoch_has_several_validations(tmp_path):
    result = made_up.study(tmp_path, [trial(0.9, curve=[0.5, 0.6, 0.9])], validations_per_epoch=2)
    assert figures.curves(result.stored, result.stored.trials, [])["data"][0]["x"][:3] == (0.5, 1, 1.5)


@pytest.mark.parametrize("classes", [12, 24])
def test_a_confusion_matrix_of_long_names_is_legible_on_a_phone(view, browser, tmp_path, classes):
    labels = [f"Glycosyl_transferase_family_with_a_long_name_{index}" for index in range(classes)]
    cells = [[index, index, 9] for index in range(classes)] + [[0, 5, 3]]
    phone = {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        view(made_up.study(tmp_path, [trial(0.9, confusion=cells)], labels=labels))
        assert browser.execute_script("return document.documentElement.scrollWidth") == 375
        drawing = browser.find_element("css selector", "#confusion .nsewdrag, .matrix").rect
        assert min(drawing["width"], drawing["height"]) > 15 * classes
        assert len(set(text(browser, "#confusion .ytick, .matrix th[scope=row]").split())) == classes
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_the_file_is_named_safely_and_replaces_only_a_page(project):
    made_up.study(project.folder, [], name="../a b/$(c)")
    assert project.run("report").stdout == "a-b-c-report.html\n"
    where = ["--workdir", project.work, "--output"]
    invoke("report", *where, project.folder / "new/page.html")
    assert "<h1>../a b/$(c)</h1>" in (project.folder / "new/page.html").read_text()

    reads = project.write("reads.csv", "ACGT")
    for path, message in (reads, "is not named .html"), (reads / "page.html", "cannot write"):
        with pytest.raises(InputError, match=message):
            invoke("report", *where, path)
    assert reads.read_text() == "ACGT"


def test_several_values_have_their_front(view, browser, tmp_path):
    view(made_up.trading_off(tmp_path))
    assert "Pareto front: 2 trials" in text(browser, "#best")
    assert drawn(browser, "pareto-1-plot") == [
        {"name": "other trials", "x": [2], "y": [5]},
        {"name": "Pareto front", "x": [1, 3], "y": [6, 9]},
    ]
