"""Each of Optuna's private names does what we take it to, and none is used outside the adapter."""

import ast
import copy
import pickle
from datetime import timedelta

import optuna
import optuna_dashboard
import pytest
import sqlalchemy as sql
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from hpsearch.optuna_adapter import dashboard, private, tables
from hpsearch.optuna_adapter.remote import Proxy, RemoteTrial
from hpsearch.optuna_adapter.stand_ins import pareto_front, snapshot, with_trials
from hpsearch.protocol.reporter import Reporter
from tests.support import ROOT


@pytest.fixture
def storage(tmp_path):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/studies.db")
    yield storage
    storage.engine.dispose()


@pytest.fixture
def study(storage):
    """It is the second study, so that no id is equal to a number by chance."""
    optuna.create_study(storage=storage, study_name="other").optimize(lambda _: 0, n_trials=3)
    study = optuna.create_study(storage=storage, study_name="mine")
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
    return study


def test_ids_are_those_of_the_storage(storage, study):
    study_id = storage.get_study_id_from_name("mine")
    assert private.id_of_study(study) == private.id_of_study(storage.get_all_studies()[1]) == study_id
    assert isinstance(storage.get_all_studies()[1], private.FrozenStudy)
    assert private.id_of_trial(study.trials[1]) == storage.get_trial_id_from_study_id_trial_number(
        study_id, 1
    )


def test_a_study_can_be_stopped_outside_optimize(storage, study):
    with pytest.raises(RuntimeError):
        study.stop()
    shown = with_trials("mine", storage, lambda: study.trials[:1])
    assert not private.was_stopped(shown) and len(shown.trials) == 1
    shown.stop()
    assert private.was_stopped(shown)


def test_a_queued_trial_keeps_its_parameters_where_we_look(study):
    study.enqueue_trial({"x": 0.5})
    assert study.trials[-1].system_attrs[private.QUEUED_PARAMS] == {"x": 0.5}


def test_attributes_set_together_read_as_if_set_singly(storage, study):
    trial = study.ask()
    trial.set_user_attr("kept", 1)
    trial.set_user_attr("changed", 1)
    with storage.engine.begin() as connection:
        for kind, values in (("user", {"changed": [2.5], "new": "é"}), ("system", {"a": None}), ("user", {})):
            tables.set_attributes(connection, private.id_of_trial(trial), kind, values)
    assert study.trials[-1].user_attrs == {"kept": 1, "changed": [2.5], "new": "é"}
    assert study.trials[-1].system_attrs == {"a": None} and not study.trials[0].user_attrs


def test_hyperband_shows_a_sampler_one_bracket():
    def objective(trial):
        trial.report(0, 1)
        trial.should_prune()
        return 0

    study = optuna.create_study(study_name="a", pruner=optuna.pruners.HyperbandPruner(1, 27))
    study.optimize(objective, n_trials=12)
    assert 0 < len(private.seen_by_samplers(study, study.trials[0]).get_trials()) < 12


def test_what_a_distribution_allows():
    assert [private.allows(IntDistribution(0, 4, step=2), value) for value in (2, 3, 6)] == [
        True,
        False,
        False,
    ]
    assert not private.allows(CategoricalDistribution(["a"]), "b")
    assert private.only_value(FloatDistribution(3, 3)) == 3


def test_a_snapshot_reads_its_trials_and_keeps_its_notes(study):
    own = copy.deepcopy(study.trials[1])
    shown = snapshot("mine", ["maximize"], own, lambda _: study.trials)
    assert shown.best_value == max(trial.value for trial in study.trials)
    shown._storage.set_trial_system_attr(private.id_of_trial(own), "note", 1)
    assert own.system_attrs["note"] == 1 and "note" not in study.trials[1].system_attrs


def test_the_pareto_front_keeps_the_order_and_the_ties():
    values = [(0, 0), (1, 1), (1, 1), (2, 0.5), (3, 2)]
    trials = [optuna.create_trial(values=pair) for pair in values]
    for number, trial in enumerate(trials):
        trial.number = number
    assert [trial.number for trial in pareto_front(trials, ["minimize", "maximize"])] == [0, 1, 2, 4]


def test_a_remote_trial_is_a_trial_to_optuna(storage, study):
    running = study.ask()

    class ToTheProxy(Reporter):
        def ask(self, call):
            ids = (private.id_of_study(study), private.id_of_trial(running))
            return Proxy(storage, *ids, True, [], study.get_trials, print).answer(call)

    class Job:
        config = type("Config", (), {"name": "mine"})
        description = type("Description", (), {"goals": {"value": "minimize"}})

    trial = RemoteTrial(Job, ToTheProxy())
    trial._frozen.params["x"] = 0.25
    trial.set_user_attr("seen", (1, 2))
    assert (trial.number, trial.params, trial.user_attrs) == (2, {"x": 0.25}, {"seen": [1, 2]})
    assert trial._get_latest_trial().params == {"x": 0.25} and hasattr(optuna.Trial, "_get_latest_trial")
    assert trial.study.best_value == study.best_value
    assert pickle.loads(pickle.dumps(trial)).params == {"x": 0.25}
    assert optuna.storages.RetryHeartbeatStaleTrialCallback.retry_history(trial) == [2]


def test_the_storage_joins_a_transaction(storage, study):
    with pytest.raises(ZeroDivisionError), storage.engine.begin() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        with tables.joined(storage, connection):
            storage.set_study_user_attr(private.id_of_study(study), "undone", True)
            raise ZeroDivisionError
    assert study.user_attrs == {}


def test_the_tables_are_as_we_take_them(storage, study):
    before, study_id = study.trials[1], private.id_of_study(study)
    trial_id = private.id_of_trial(before)
    with storage.engine.begin() as connection:
        assert tables.has_a_study(connection) and tables.has_a_version(connection)
        assert tables.study_of(connection, trial_id) == study_id and not tables.is_running(
            connection, trial_id
        )
        rows = connection.execute(sql.select(tables.trials_of(study_id))).all()
        assert len(rows) == 2 and (trial_id, 1, "COMPLETE") in [row[:3] for row in rows]
        tables.reopen(connection, trial_id)
        tables.postpone(connection, trial_id, "start", 60)
        tables.rename_study(connection, "mine", "yours")
        assert sorted(tables.study_names(connection)) == ["other", "yours"]
    after = storage.get_trial(trial_id)
    assert (after.state, after.values, after.datetime_complete) == (TrialState.RUNNING, None, None)
    assert after.datetime_start - before.datetime_start == timedelta(seconds=60)


def test_the_dashboards_serialisers(storage, study):
    trial = study.ask()
    optuna_dashboard.save_note(trial, "mine")
    frozen = dashboard.get_study(storage, private.id_of_study(study))
    assert dashboard.serialize_frozen_study(frozen)["study_name"] == "mine"
    assert dashboard.serialize_trial(frozen, study.trials[2])["note"]["body"] == "mine"
    assert [dashboard.note_version(frozen, one) for one in study.trials] == [None, None, 1]
    detail = dashboard.study_without_trials(frozen, study.trials[:1], has_curves=False)
    assert [column["name"] for column in detail["union_search_space"]] == ["x"] and not detail["trials"]
    dashboard.clear_cache(optuna_dashboard.wsgi(storage))


def test_no_other_folder_uses_a_private_name(storage, study):
    things = [
        study,
        study.ask(),
        study.trials[0],
        storage,
        FloatDistribution(0, 1),
        optuna.pruners,
        optuna.distributions,
    ]
    theirs = {name for thing in things for name in dir(thing) if name[0] == "_" and name[:2] != "__"}
    theirs -= {"_asdict", "_values"}  # Named tuples and tensors have these too.

    def is_private(node):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("optuna"):
            return "._" in node.module or any(alias.name[0] == "_" for alias in node.names)
        return isinstance(node, ast.Attribute) and node.attr in theirs and ast.unparse(node.value) != "self"

    files = [path for path in (ROOT / "hpsearch").rglob("*.py") if path.parent.name != "optuna_adapter"]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_bytes())))
    assert "_trial_id" in theirs and [ast.unparse(node) for node in nodes if is_private(node)] == []
