"""optuna-dashboard's application, with some of its answers amended on their way out.

Nothing that we add is stored, so a read-only dashboard writes nothing.
"""

import csv
import io
from collections.abc import Callable
from functools import partial
from typing import Any

import optuna_dashboard
from bottle import Bottle, request, response

from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder, slug
from hpsearch.reports import tables, wording
from hpsearch.reports.dashboard import notes
from hpsearch.reports.dashboard.guard import Guard, refusal
from hpsearch.reports.importance import importances
from hpsearch.storage import studies
from hpsearch.storage.database import Database
from hpsearch.util.text import for_plot, for_terminal

Stock = Callable[..., Any]  # optuna-dashboard's own handler
_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "SAMEORIGIN"}


def application(database: Database, work: WorkFolder, guard: Guard) -> Bottle:
    app: Bottle = optuna_dashboard.wsgi(database.optuna)
    ours = _Handlers(database, work)
    for method, example, handler in (
        ("GET", "/api/studies/0", ours.study),
        ("GET", "/api/studies/0/param_importances", ours.importances),
        ("GET", "/api/meta", _without_server_side_plots),
        ("GET", "/csv/0", ours.csv),
        ("POST", "/api/studies/0/rename", ours.rename),
        ("DELETE", "/api/studies/0", ours.delete),
    ):
        route, _ = app.match({"REQUEST_METHOD": method, "PATH_INFO": example})
        route.callback = partial(handler, route.callback)
    app.get("/logs/<study_id:int>/<number:int>")(ours.log)
    app.add_hook("before_request", lambda: guard.check(request))
    app.add_hook(
        "before_request", lambda: request.environ.setdefault("HTTP_ACCEPT_ENCODING", "")
    )  # it insists
    app.add_hook("after_request", lambda: response.headers.update(_HEADERS))
    return app


class _Handlers:
    def __init__(self, database: Database, work: WorkFolder) -> None:
        self._database, self._work = database, work

    def study(self, stock: Stock, study_id: int) -> Any:
        detail = stock(study_id=study_id)
        if response.status_code != 200 or not (stored := self._find(study_id)):
            return _as_text(detail)
        detail["objective_names"] = list(stored.definition.description.goals)  # a rename loses Optuna's
        detail["note"]["body"] = notes.above(notes.on_study(stored), detail["note"]["body"])
        for entry in detail["trials"] + detail["best_trials"]:
            for trial in stored.trials[entry["number"] :][:1]:
                note = notes.on_trial(stored, trial, f"/logs/{study_id}/{trial.number}")
                entry["note"]["body"] = notes.above(note, entry["note"]["body"])
                if wording.outcome(trial) == "paused":  # the nearest state that the page has, and polls
                    entry |= {"state": "Waiting", "fixed_params": _as_queued(entry["params"])}
        return _as_text(detail)

    def importances(self, stock: Stock, study_id: int) -> Any:
        """The same figures as in the report."""
        if not (stored := self._find(study_id)):
            return stock(study_id=study_id)
        kinds = {name: type(kind).__name__ for t in stored.trials for name, kind in t.distributions.items()}
        by_goal = [importances(stored, goal) for goal in range(len(stored.definition.description.goals))]
        rows = [
            [
                {"name": name, "importance": share, "distribution": kinds[name]}
                for name, share in shares.items()
            ]
            for shares in by_goal
        ]
        return _as_text({"param_importances": rows})

    def csv(self, stock: Stock, study_id: int) -> Any:
        table = stock(study_id=study_id)
        if response.status_code != 200:
            return table
        name = slug(self._database.optuna.get_study_name_from_id(study_id))
        response.content_type = "text/csv; charset=utf-8"
        response.set_header("Content-Disposition", f'attachment; filename="{name}.csv"')
        return tables.csv_text(csv.reader(io.StringIO(table)), raw=False) + "\n"

    def rename(self, stock: Stock, study_id: int) -> Any:
        self._find_idle(study_id)
        return stock(study_id=study_id)

    def delete(self, stock: Stock, study_id: int) -> Any:
        """With its logs, checkpoints and weights."""
        if not (stored := self._find_idle(study_id)):
            return stock(study_id=study_id)
        studies.delete(self._database, self._work, stored.name)
        response.status = 204
        return ""

    def log(self, study_id: int, number: int) -> str:
        stored = self._find(study_id)
        if not stored or not 0 <= number < len(stored.trials):
            raise refusal(404, "There is no such trial.")
        response.content_type = "text/plain; charset=utf-8"
        return for_terminal(tables.log(stored, self._work, number))

    def _find(self, study_id: int) -> studies.Stored | None:
        """None also for a study that hpsearch did not make."""
        try:
            stored = studies.find(self._database, self._database.optuna.get_study_name_from_id(study_id))
        except (KeyError, InputError):
            return None
        return stored if stored.is_ours else None

    def _find_idle(self, study_id: int) -> studies.Stored | None:
        stored = self._find(study_id)
        if stored and stored.workers:
            raise refusal(409, "This study has live workers; first run hpsearch stop.")
        return stored


def _as_queued(params: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{key: param[key] for key in ("name", "param_external_value")} for param in params]


def _without_server_side_plots(stock: Stock) -> Any:
    """Those would be drawn from labels that `_as_text` never sees."""
    return stock() | {"plotlypy_is_available": False}


def _as_text(value: Any) -> Any:
    """The page puts names and values into plots as they are, and a plot reads tags in them."""
    if isinstance(value, dict):
        kept = ("note", "plotly_graph_objects")
        return {key: item if key in kept else _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return for_plot(value) if isinstance(value, str) else value
