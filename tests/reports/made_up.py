"""Studies with made-up trials, written straight to the database: no search has to run."""

import random
from datetime import datetime, timedelta

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from hpsearch.api import places, search
from hpsearch.config.load import make_config
from hpsearch.config.space import Parameter
from hpsearch.protocol.events import CONFUSION, STORY
from hpsearch.protocol.jobs import Description, goal_fields
from hpsearch.storage import creation, studies

# Markup for HTML, Plotly, Markdown, Jinja and rich, all at once.
MARKUP = '</script><a href="/planted">a</a><img src="/planted"> &amp; [b](/planted) **c** %{x} {{7*7}} [red]'
_STATES = {"complete": TrialState.COMPLETE, "error": TrialState.FAIL, "running": TrialState.RUNNING}
_STATES["paused"] = TrialState.RUNNING


def trial(
    value=None, outcome="complete", params=None, curve=(), story=(), confusion=None, values=None, **attributes
):
    params = {"rate": 0.01} if params is None else params
    made = optuna.trial.create_trial(
        state=_STATES.get(outcome, TrialState.PRUNED),
        value=value,
        values=values,
        params=params,
        distributions={name: _distribution(setting) for name, setting in params.items()},
        intermediate_values=dict(enumerate(curve, 1)),
        user_attrs={"host": "node1"} | ({} if outcome == "running" else {"outcome": outcome}) | attributes,
        system_attrs={STORY: list(story)} | ({CONFUSION: confusion} if confusion else {}),
    )
    made.datetime_start = datetime.now() - timedelta(seconds=75)
    return made


def study(folder, trials, name="test", metric="accuracy", direction="maximize", labels=(), **keys):
    """In the default work folder under `folder`."""
    work = places.work_folder(folder / "hpsearch-work")
    database = places.open_database(work, None, create=True)
    (folder / "model.py").touch()
    code = {} if "objective" in keys else {"task": "model.py:Model"}
    config = make_config(
        {"name": name, "trials": max(len(trials), 1), "direction": direction, "metric": metric} | code | keys,
        folder,
        {},
    )
    description = Description(
        parameters={"rate": Parameter.of({"low": 1e-4, "high": 1.0, "log": True}), "epochs": Parameter.of(3)},
        size_parameters=[],
        training_parameters=[] if config.objective else ["epochs"],
        **goal_fields(config.metrics, config.directions),
        labels=list(labels),
    )
    creation.create_or_continue(database, work, config, description, None)
    opened = studies.find(database, name).study
    database.run(lambda _: opened.add_trials(trials))
    return search.Result(studies.find(database, name), work, database)


def trading_off(folder):
    """Trials 0 and 2 are on the Pareto front."""
    goals = {"direction": ["minimize", "maximize"], "metric": ["size", "accuracy"]}
    trials = [
        trial(params={"rate": 0.1 * size}, values=[size, score]) for size, score in ((1, 6), (2, 5), (3, 9))
    ]
    return study(folder, trials, objective="model.py:objective", **goals)


def eventful(folder, name="test"):
    """One trial of each outcome."""
    memory = {"memory_limit_mb": 300, "optimizer_steps": 30, "oom_recoveries": 0, "restarts": 0}
    trials = [
        trial(0.7, params={"rate": 0.001, "kind": MARKUP}, curve=[0.5, 0.7], peak_memory_mb=90, **memory),
        trial(
            0.9,
            params={"rate": 0.01, "kind": "=1+1", MARKUP: 2},
            curve=[0.6, 0.9, 0.8],
            story=["Probe: 12 examples at a time fit.", "Ran out of memory at step 7.", MARKUP],
            confusion=[[0, 0, 8], [0, 1, 2], [1, 1, 10]],
            **memory | {"oom_recoveries": 2, "restarts": 1, "peak_memory_mb": 280, "micro_batch": 12},
            best_epoch=2,
        ),
        trial(0.4, "pruned", {"rate": 0.5, "kind": "plain"}, curve=[0.4], peak_memory_mb=120, **memory),
        trial(outcome="does_not_fit", reason="needs about 900 MB for one example", needed_memory_mb=900),
        trial(
            outcome="diverged", curve=[0.3, float("nan")], reason="the loss became nan", val_loss=float("nan")
        ),
        trial(outcome="error", reason=f"KeyError: {MARKUP}", traceback=f"Traceback\n```\n{MARKUP}\x1b[2J"),
        trial(0.8, params={"rate": 0.1, "kind": "plain", MARKUP: 5}, curve=[0.7, 0.8], peak_memory_mb=60),
    ]
    return study(folder, trials, name, labels=["exon", MARKUP])


def many(number, rate="rate"):
    """A loss that depends on the rate, and hardly on `layers` or on `width`, which only some trials have."""
    rng = random.Random(0)
    for index in range(number):
        params = {rate: 10 ** rng.uniform(-4, 0), "layers": rng.randint(1, 9)}
        params |= {"width": rng.randint(1, 9)} if params["layers"] > 4 else {}
        loss = 100 * params[rate] * rng.uniform(1, 1.2)
        outcome = "pruned" if index % 5 == 4 else "complete"
        yield trial(loss, outcome, params, [3 * loss, loss], peak_memory_mb=40 * params["layers"])


def _distribution(value):
    if isinstance(value, str):
        return CategoricalDistribution(["plain", "=1+1", "a\rb\x1b[31m\n", MARKUP])
    return IntDistribution(0, 9) if isinstance(value, int) else FloatDistribution(1e-4, 1, log=True)
