"""The dashboard command, with a real browser."""

import base64
import csv
import io
import json
import re
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urljoin

import pytest

from hpsearch.api import places
from hpsearch.storage import schema, studies
from tests.harness import Bench, invoke, take
from tests.reports import made_up
from tests.reports.browsing import drawn, errors, planted, text, wait_for_text
from tests.reports.made_up import MARKUP
from tests.rig import POINTS
from tests.support import HPSEARCH, wait_for

GATED = """
    import time
    from pathlib import Path

    def train(trial):
        trial.suggest_float("rate", 0, 1)
        print("printed by the user's code")
        trial.report(0.25, 1)
        while not Path(__file__).with_name("go").exists():
            time.sleep(0.05)
        trial.report(0.75, 2)
        return 0.75
"""


def serve(project, *options, browser=None, **environment):
    process = project.start("dashboard", "--port", 0, *options, env=project.environment | environment)
    url = process.stdout.readline().strip()
    assert url.startswith("http://127.0.0.1:"), process.stderr.read()
    if browser:
        browser.get(url)
    return process, url.partition("?")[0]


def fetch(url, **headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=headers)) as answer:
        return json.load(answer)


def click(browser, label=None, icon=None):
    path = f"//button[contains(., '{label}')]" if label else f"//button[.//*[@data-testid='{icon}']]"
    browser.execute_script("arguments[0].click()", wait_for(lambda: browser.find_elements("xpath", path))[-1])


def add_to_the_note(browser, words):
    click(browser, icon="EditIcon")
    wait_for(lambda: browser.find_elements("tag name", "textarea"))[0].send_keys(words)
    click(browser, "Save")


@pytest.mark.slow
def test_the_page_follows_a_running_search(project, browser):
    project.write("gated.py", GATED)
    search = project.start(
        "run", project.study(objective="gated.py:train", direction="maximize", metric="f1")
    )
    wait_for(lambda: project.trial_files("0/trial.log"))
    _, url = serve(project, browser=browser)
    watcher = project.start("status", "--watch", "--json")
    assert json.loads(watcher.stdout.readline())["outcomes"] == {"running": 1}

    def curve():
        return [trace["y"] for trace in drawn(browser, "graph-intermediate-values")]

    browser.get(url)
    wait_for(lambda: curve() == [[0.25]])
    wait_for_text(browser, "f1", ".ytitle")
    browser.find_element("css selector", "a[href$='/trials']").click()
    wait_for_text(browser, "Running.")

    project.write("go", "")
    wait_for_text(browser, "Complete: f1 0.75.")  # with no reload
    assert "outcome complete" in text(browser)
    browser.back()
    wait_for(lambda: curve() == [[0.25, 0.75]])
    assert errors(browser) == []
    browser.forward()
    wait_for(lambda: browser.find_elements("link text", "Open the log"))[0].click()
    wait_for_text(browser, "printed by the user's code")

    project.finish(search)
    assert json.loads(watcher.stdout.readlines()[-1])["best"]["value"] == 0.75
    assert watcher.wait() == 0


@pytest.mark.slow
def test_users_text_stays_text_and_a_refused_edit_says_why(project, browser):
    made_up.eventful(project.folder, name=MARKUP)
    _, url = serve(project, browser=browser)
    for page, selector in (("/analytics", ".xtitle"), ("/trials?numbers=1", "li")):
        browser.get(url + page)
        wait_for_text(browser, MARKUP, selector)
        assert planted(browser) == []

    add_to_the_note(browser, "mine")
    wait_for_text(browser, "start it with --allow-writes")

    browser.get(urljoin(url, "/overview/1"))
    assert MARKUP in text(browser, "h1") and planted(browser) == []
    assert "Trial 1 2 out-of-memory errors" in text(browser, "#recovered")
    assert "Trial 3 Does not fit: needs about 900 MB" in text(browser, "#did-not-fit")


def test_every_plot_has_the_values_that_the_trials_command_gives(project, browser):
    def trial(number):
        outcome = ["complete", "paused", "pruned", "paused", "error"][number % 5]
        best, params = (number + 1) / 30, {"rate": 0.00147 * (number + 1), MARKUP: number % 4}
        curve = [] if outcome == "error" else [best / 2, best, best / 3]
        return made_up.trial(best if outcome in ("complete", "pruned") else None, outcome, params, curve)

    result = made_up.study(project.folder, list(map(trial, range(25))))
    left = {"study": result.stored.definition.uuid, "generation": 1, "needs": 0, "history": ""}
    left["expires"] = time.time() + result.stored.definition.config.lease
    paused = [left | {"number": number} for number in range(25) if number % 5 in (1, 3)]
    result.database.run(lambda connection: connection.execute(schema.leases.insert(), paused))
    rows = json.loads(invoke("trials", "--workdir", project.work, "--format", "json", "--sort", "value"))
    values = {row["number"]: row["value"] for row in rows if row["value"]}
    assert list(values.items()) == [(n, (n + 1) / 30) for n in reversed(range(25)) if n % 5 != 4]
    rates = {row["rate"]: row["value"] for row in rows if row["value"]}
    curves = sorted(list(row["intermediate_values"].values()) for row in rows if row["value"])

    def points(plot):
        traces = wait_for(lambda: drawn(browser, plot))
        dots = (one for one in traces if not re.match("(?i)best|error", one["name"]))
        return {x: y for one in dots for x, y in zip(one["x"], one["y"], strict=True)}

    def data(plot):
        return wait_for(
            lambda: browser.execute_script(f"return document.getElementById('{plot}')?.data?.[0]")
        )

    _, url = serve(project, browser=browser)
    assert points("plot-history") == values
    assert sorted(one["y"] for one in wait_for(lambda: drawn(browser, "graph-intermediate-values"))) == curves
    bars = wait_for(lambda: drawn(browser, "graph-timeline"))
    assert [70_000 < length < 200_000 for one in bars for length in one["x"]] == [True] * 25
    wait_for_text(browser, "From 20 trials", "#importance-note")
    wait_for_text(browser, MARKUP, ".ytick")
    assert planted(browser) == []
    browser.get(f"{url}/analytics")
    assert sorted(y for one in wait_for(lambda: drawn(browser, "plot-slice")) for y in one["y"]) == sorted(
        values.values()
    )
    shares = data("plot-edf-0")
    assert shares["y"][:-1] == [sum(value <= x for value in values.values()) / 20 for x in shares["x"][:-1]]
    assert not browser.find_element("id", "graph-contour").is_displayed()
    browser.get(f"{url}/smartSelection")
    lines = {side["label"]: side["values"] for side in data("plot-parallel-coordinate")["dimensions"]}
    assert sorted(next(iter(lines.values()))) == sorted(values.values())
    browser.get(urljoin(url, "/overview/1"))
    script = "fetch('/csv/1').then(answer => answer.text()).then(arguments[0])"
    table = csv.DictReader(io.StringIO(browser.execute_async_script(script)))
    assert {float(row["Param rate"]): float(row["accuracy"]) for row in table if row["accuracy"]} == rates

    invoke("report", "--workdir", project.work, "-o", project.folder / "report.html")
    browser.get((project.folder / "report.html").as_uri())
    assert points("history-plot") == values
    assert [int(cell) for cell in text(browser, "#trials td:first-child").split()][:20] == list(values)


@pytest.mark.slow
def test_writes_say_truly_how_they_went(project, browser):
    work = places.work_folder(project.work)
    bench = Bench(places.open_database(work, None, create=True), work, "live").create()
    member = bench.worker()
    lease = take(member)
    lease.history.attributes["traceback"] = "a long line " * 100 + "x" * 500
    lease.save()
    _, url = serve(project, "--allow-writes", browser=browser)
    browser.get(f"{url}/trials")
    add_to_the_note(browser, "mine")
    wait_for_text(browser, "Success to save the note")
    click(browser, "Fail Trial")
    wait_for_text(browser, "Successfully updated trial")
    wait_for_text(browser, "Cancelled.")
    assert "mine" in text(browser)
    assert browser.execute_script(
        "const p = document.querySelector('pre'); return p.scrollWidth <= p.clientWidth"
    )
    link = browser.find_element("link text", "Open the log")
    assert link.value_of_css_property("color") == link.find_element("xpath", "..").value_of_css_property(
        "color"
    )

    def delete(name):
        click(browser, icon="DeleteIcon")
        wait_for_text(browser, f"Delete the study “{name}”? Its logs, checkpoints and weights")
        click(browser, "Yes")

    browser.get(urljoin(url, "/dashboard"))
    delete("live")
    wait_for_text(browser, "This study has live workers")
    member.leave()
    for name, answer in ((" ", "name must be one line of printable text"), ("new", "The study is renamed.")):
        browser.refresh()
        click(browser, icon="DriveFileRenameOutlineIcon")
        wait_for(lambda: browser.find_elements("css selector", "[role=dialog] input"))[0].send_keys(name)
        browser.execute_async_script("setTimeout(arguments[0], 700)")  # the page takes it in a timer
        click(browser, "Rename")
        wait_for_text(browser, answer)
    browser.refresh()
    delete("new")
    wait_for_text(browser, "The study is deleted.")
    assert studies.names(bench.database) == []


@pytest.mark.slow
def test_the_overview_follows_a_search_until_it_dies(project, browser):
    project.write("task.py", POINTS + "\n    def on_update(self, run): time.sleep(0.2)")
    study = project.study(task="task.py:Points", params={"epochs": 10_000})
    search = project.start("run", study)
    wait_for(lambda: project.trial_files("0/checkpoints/*/step-*"))
    _, url = serve(project, browser=browser)
    browser.get(f"{url}/note")
    wait_for(lambda: browser.find_elements("link text", "Open the overview"))[0].click()
    wait_for(lambda: re.search(r"epoch \d+/10000, about .* left", text(browser, "#workers")))
    assert "Running, with 1 worker." in text(browser, "#head")
    assert [trace["name"] for trace in drawn(browser, "curves-plot")] == ["trial 0"]
    assert "train_loss" in text(browser, ".ytitle")
    search.kill()
    wait_for_text(browser, "Stopped: no worker is running", "#head")
    assert "1 paused" in text(browser, "#head") and errors(browser) == []


@pytest.mark.slow
def test_the_pareto_front_is_drawn_and_a_paused_trial_says_so(project, browser):
    made_up.trading_off(project.folder)
    made_up.study(project.folder, [made_up.trial(outcome="paused", curve=[0.5])], name="waiting")
    _, url = serve(project, browser=browser)
    browser.get(f"{url}/studies/1")
    front = {"x": [1, 3], "y": [6, 9]}
    wait_for(lambda: any(front.items() <= one.items() for one in drawn(browser, "graph-pareto-front")), 30)
    browser.get(f"{url}/studies/2/trials")
    wait_for_text(browser, "Paused after 1 of 3 epochs")
    assert "outcome paused" in text(browser) and errors(browser) == []


def test_password_tunnel_and_ctrl_c(project):
    made_up.study(project.folder, [])
    project.write("secret", "open sesame\n")
    process, url = serve(project, "--password-file", "secret", SSH_CONNECTION="192.0.2.1 50000 192.0.2.2 22")
    studies = urljoin(url, "/api/studies")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        fetch(studies)
    assert fetch(studies, Authorization=b"Basic " + base64.b64encode(b"me:open sesame"))["study_summaries"]
    process.send_signal(signal.SIGINT)
    told = project.finish(process, code=130).stderr
    assert "ssh -N -L" in told
    assert "sesame" not in told


@pytest.mark.slow
def test_bad_input_is_one_clear_line(project):
    made_up.study(project.folder, [])
    project.write("empty", "")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        for options, message in [
            (["--port", port], f"port {port} is in use; choose another with --port"),
            # Without a study to show, this could not start listening even if the check were gone.
            (["--host", "0.0.0.0", "--workdir", "nowhere"], "needs a password"),
            (["--password-file", "empty"], "its first line is empty"),
        ]:
            (line,) = project.run("dashboard", *options, code=2).stderr.splitlines()
            assert message in line


def test_stock_optuna_dashboard_opens_the_study(project):
    made_up.eventful(project.folder)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(HPSEARCH).with_name("optuna-dashboard"), project.storage, "--port", str(port), "--quiet"]
    stock = subprocess.Popen(command, env=project.environment)

    def study():
        assert stock.poll() is None
        try:
            return fetch(f"http://127.0.0.1:{port}/api/studies/1")
        except urllib.error.URLError:
            return None

    shown = wait_for(study)
    assert (shown["objective_names"], len(shown["trials"])) == (["accuracy"], 7)
