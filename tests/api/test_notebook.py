"""In a real Jupyter kernel."""

import pytest
from jupyter_client.manager import start_new_kernel

from hpsearch.api.advice import worded

CELL = """
def objective(trial):
    x = trial.suggest_float("x", -{high}, {high})
    print("only in the log")
    return {value} + optuna.registered
result = hpsearch.run(objective, name="it's", trials={trials}, sampler="random")
result
"""


@pytest.fixture
def cell(project):
    manager, client = start_new_kernel(
        cwd=project.folder, env=project.environment | {"HOME": str(project.folder)}
    )

    def run(code):
        shown = []

        def keep(message):
            content = message["content"]
            shown.append(
                content.get("text") or content.get("evalue") or content.get("data", {}).get("text/plain", "")
            )

        client.execute_interactive(code, output_hook=keep, timeout=300)
        return "".join(shown)

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_cell_goes_on_with_a_wider_range_and_shows_what_went_wrong(project, cell):
    cell("import hpsearch, optuna; optuna.registered = 100")
    value = "1 / (trial.number % 3) + abs(x)"
    first = cell(CELL.format(high=1, value=value, trials=2))
    assert (
        "1 / (trial.number % 3)" in first and "ZeroDivisionError" in first and "only in the log" not in first
    )
    assert "Best trial: 1, value 10" in first and "\x1b" not in first
    assert "Study it's: 5 of 5 trials" in cell(CELL.format(high=1e6, value=value, trials=5))
    assert max(abs(trial.params["x"]) for trial in project.trials("it's")) > 1
    refused = cell(CELL.format(high=1e6, value="x", trials=6))
    assert "name='NEW', start_from=\"it's\"" in refused and "--" not in refused
    assert "only in the log" in cell("print(result.log(1))")


@pytest.mark.parametrize(
    ("text", "in_python"),
    [
        ("failed; see hpsearch logs 'a b' 3", "failed; see print(hpsearch.load('a b').log(3))"),
        (
            "hpsearch retry with a larger --memory-limit",
            "hpsearch.work(retry=True) with a larger memory_limit",
        ),
        ("like --devices 0", "like devices='0'"),
        ("it exited with --data=x\nTraceback (most recent call last)\n--top", None),
    ],
)
def test_advice_is_in_python(text, in_python):
    assert worded(text) == (in_python or text)
