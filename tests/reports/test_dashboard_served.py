"""The dashboard command, with a real browser."""

import base64
import json
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urljoin

import pytest

from hpsearch import api
from hpsearch.storage import studies
from tests.harness import Bench, take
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


def serve(project, *options, **environment):
    process = project.start("dashboard", "--port", 0, *options, env=project.environment | environment)
    url = process.stdout.readline().strip()
    assert url.startswith("http://127.0.0.1:"), process.stderr.read()
    return process, url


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
    _, url = serve(project)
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


def test_users_text_stays_text_and_a_refused_edit_says_why(project, browser):
    made_up.eventful(project.folder, name=MARKUP)
    _, url = serve(project)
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


def test_plots_put_each_value_where_its_trial_was(project, browser):
    unfit = made_up.trial(outcome="does_not_fit", params={"a": 9, MARKUP: 9})
    grid = [(a, b) for a in range(4) for b in range(1, 5)]
    made_up.study(
        project.folder, [unfit, *(made_up.trial(a + 10 * b, params={"a": a, MARKUP: b}) for a, b in grid)]
    )
    _, url = serve(project)
    browser.get(f"{url}/analytics")
    contour = wait_for(
        lambda: browser.execute_script("return document.getElementById('graph-contour')?.data?.[0]")
    )
    cells = {
        (a, b): value
        for a, row in zip(contour["y"], contour["z"], strict=True)
        for b, value in zip(contour["x"], row, strict=True)
        if value is not None
    }
    assert cells == {(a, b): a + 10 * b for a, b in grid}
    assert len(wait_for(lambda: drawn(browser, "graph-rank"))[-1]["x"]) == len(grid)
    browser.get(url)
    wait_for_text(browser, "From 16 trials", "#importance-note")
    wait_for_text(browser, MARKUP, ".ytick")
    assert planted(browser) == []


def test_writes_say_truly_how_they_went(project, browser):
    work = api.work_folder(project.work)
    bench = Bench(api.open_database(work, None, create=True), work, "live").create()
    member = bench.worker()
    lease = take(member)
    lease.history.attributes["traceback"] = "a long line " * 100 + "x" * 500
    lease.save()
    _, url = serve(project, "--allow-writes")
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

    def delete():
        click(browser, icon="DeleteIcon")
        wait_for_text(browser, "checkpoints and weights")
        click(browser, "Yes")

    browser.get(urljoin(url, "/dashboard"))
    delete()
    wait_for_text(browser, "This study has live workers")
    member.leave()
    for name, answer in ((" ", "name must be one line of printable text"), ("new", "The study is renamed.")):
        browser.refresh()
        click(browser, icon="DriveFileRenameOutlineIcon")
        wait_for(lambda: browser.find_elements("css selector", "[role=dialog] input"))[0].send_keys(name)
        browser.execute_async_script("setTimeout(arguments[0], 200)")  # the page takes it in a timer
        click(browser, "Rename")
        wait_for_text(browser, answer)
    browser.refresh()
    delete()
    wait_for_text(browser, "Success to delete")
    assert studies.names(bench.database) == []


@pytest.mark.slow
def test_the_overview_follows_a_search_until_it_dies(project, browser):
    project.write("task.py", POINTS + "\n    def on_update(self, run): time.sleep(0.2)")
    study = project.study(task="task.py:Points", params={"epochs": 10_000})
    search = project.start("run", study)
    wait_for(lambda: project.trial_files("0/checkpoints/*/step-*"))
    _, url = serve(project)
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
def test_the_pareto_front_is_drawn_and_a_paused_trial_waits(project, browser):
    made_up.trading_off(project.folder)
    made_up.study(project.folder, [made_up.trial(outcome="paused", curve=[0.5])], name="waiting")
    _, url = serve(project)
    browser.get(f"{url}/studies/1")
    front = {"x": [1, 3], "y": [6, 9]}
    wait_for(lambda: any(front.items() <= one.items() for one in drawn(browser, "graph-pareto-front")), 30)
    browser.get(f"{url}/studies/2/trials")
    wait_for_text(browser, "Paused after 1 of 3 epochs")
    assert "Waiting" in text(browser) and errors(browser) == []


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
