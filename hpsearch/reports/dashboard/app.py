"""This module replaces or amends some of the answers of optuna-dashboard's application.

Nothing that we add is stored, so a read-only dashboard writes nothing.
"""

import gzip
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import optuna
import optuna_dashboard
import sqlalchemy as sql
from bottle import Bottle, HTTPResponse, request, response, static_file
from plotly.offline import get_plotlyjs

from hpsearch.errors import HpsearchError, InputError
from hpsearch.optuna_adapter.dashboard import clear_cache, get_study, serialize_frozen_study
from hpsearch.optuna_adapter.private import id_of_trial
from hpsearch.optuna_adapter.tables import study_of
from hpsearch.paths import WorkFolder, slug
from hpsearch.protocol.events import STUDY_UUID
from hpsearch.reports import importance, tables
from hpsearch.reports.dashboard import notes
from hpsearch.reports.dashboard.guard import Guard, refusal
from hpsearch.reports.dashboard.polls import Polls, as_text, state_of
from hpsearch.reports.html import overview
from hpsearch.storage import management, studies
from hpsearch.storage.database import Database
from hpsearch.util.text import for_terminal
from hpsearch.worker import slurm

Stock = Callable[..., Any]  # This is optuna-dashboard's own handler.
_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "SAMEORIGIN"}


def application(database: Database, work: WorkFolder, guard: Guard) -> Bottle:
    app: Bottle = optuna_dashboard.wsgi(database.optuna)
    ours = _Handlers(database, work, partial(clear_cache, app))
    for method, example, handler in (
        ("GET", "/api/studies/0", ours.study),
        ("GET", "/api/studies/0/param_importances", ours.importances),
        ("GET", "/dashboard", _with_our_companion),
        ("GET", "/api/meta", _without_server_side_plots),
        ("GET", "/csv/0", ours.csv),
        ("PUT", "/api/studies/0/note", ours.save_note),
        ("PUT", "/api/studies/0/0/note", ours.save_note),
        ("POST", "/api/studies", _create),
        ("POST", "/api/trials/0/tell", ours.end_trial),
        ("POST", "/api/studies/0/rename", ours.rename),
        ("DELETE", "/api/studies/0", ours.delete),
    ):
        route, _ = app.match({"REQUEST_METHOD": method, "PATH_INFO": example})
        route.callback = partial(handler, route.callback)
    app.get("/logs/<study_id:int>/<number:int>")(ours.log)
    app.get("/overview/<study_id:int>")(ours.overview)
    app.get("/companion.<kind:re:js|css>")(
        lambda kind: static_file(f"companion.{kind}", Path(__file__).parent)
    )
    app.get("/overview/plotly.js")(lambda: _script(gzip.compress(get_plotlyjs().encode(), 1)))
    app.install(_with_reasons)
    app.add_hook("before_request", lambda: guard.check(request))
    # optuna-dashboard fails on a request without this header.
    app.add_hook("before_request", lambda: request.environ.setdefault("HTTP_ACCEPT_ENCODING", ""))
    app.add_hook("after_request", lambda: response.headers.update(_HEADERS))
    return app


class _Handlers:
    def __init__(self, database: Database, work: WorkFolder, forget: Callable[[], None]) -> None:
        """`forget` empties optuna-dashboard's cache, which goes by ids that SQLite uses again."""
        self._database, self._work, self._forget = database, work, forget
        self._mirrors: studies.Mirrors = {}
        self._polls: dict[int, Polls] = {}
        self._looking = threading.RLock()

    def study(self, stock: Stock, study_id: int) -> Any:
        with self._looking:
            polls = self._polls_of(stored := self._find(study_id), study_id)
            after, study = request.query.get("after", "0"), get_study(self._database.optuna, study_id)
            if stored.is_ours and study and after.isdecimal():
                return polls.answer(stored, study, int(after), request.query.get("since"))
        return as_text(stock(study_id=study_id))

    def importances(self, _: Stock, study_id: int) -> Any:
        """Answer with the same figures as in the report."""
        stored = self._find(study_id)
        kinds = {name: type(kind).__name__ for t in stored.trials for name, kind in t.distributions.items()}
        goals = stored.definition.description.goals
        found = [importance.estimate(stored, goal) for goal in range(len(goals))]
        rows = [
            [
                {"name": name, "importance": share, "distribution": kinds[name]}
                for name, share in one.shares.items()
            ]
            for one in found
        ]
        remarks = [
            f"{name}: {one.note}" if len(goals) > 1 else one.note
            for name, one in zip(goals, found, strict=True)
        ]
        return as_text({"param_importances": rows, "note": " ".join(remarks)})

    def csv(self, _: Stock, study_id: int) -> Any:
        """Answer with a CSV file in optuna-dashboard's columns."""
        stored, wanted = self._find(study_id), request.query.get("trial_ids", "")
        trials = [one for one in stored.trials if not wanted or str(one.number) in wanted.split(",")]
        goals = stored.definition.description.goals
        params = sorted({name for trial in trials for name in trial.params})
        attributes = sorted({name for trial in trials for name in trial.user_attrs})
        named = [*(f"Param {name}" for name in params), *(f"UserAttribute {name}" for name in attributes)]
        rows: list[list[Any]] = [["Number", "State", *goals, *named]]
        for trial in trials:
            cells = [*map(trial.params.get, params), *map(trial.user_attrs.get, attributes)]
            rows.append(
                [trial.number, state_of(trial).upper(), *(trial.values or [None] * len(goals)), *cells]
            )
        response.content_type = "text/csv; charset=utf-8"
        response.set_header("Content-Disposition", f'attachment; filename="{slug(stored.name)}.csv"')
        return tables.csv_text(rows, raw=False) + "\n"

    def save_note(self, stock: Stock, study_id: int, **which: int) -> Any:
        """Save only the user's part of the note."""
        if (stored := self._find(study_id)).is_ours and isinstance(edited := _sent("body"), str):
            trials = (trial for trial in stored.trials if id_of_trial(trial) == which.get("trial_id"))
            ours = next((notes.on_trial(stored, trial) for trial in trials), None) or notes.on_study(stored)
            request.json["body"] = notes.users_own(ours, edited)
        return stock(study_id=study_id, **which)

    def end_trial(self, stock: Stock, trial_id: int) -> Any:
        storage = self._database.optuna

        def end(connection: sql.Connection) -> Any:
            if (study_id := study_of(connection, trial_id)) is None:
                raise refusal(404, "There is no such trial.")
            if storage.get_trial(trial_id).state.is_finished():
                raise refusal(409, "This trial has already ended.")
            if STUDY_UUID in storage.get_study_user_attrs(study_id):
                storage.set_trial_user_attr(trial_id, "outcome", "cancelled")
            answer = stock(trial_id=trial_id)
            if response.status_code != 204:
                raise HTTPResponse(answer, response.status_code)  # Raising undoes the writes above.
            return answer

        return self._database.run(end)

    def rename(self, _: Stock, study_id: int) -> Any:
        """Rename the study in place, where optuna-dashboard would copy it and delete the original."""
        stored, name = self._find_idle(study_id), management.require_name(_sent("study_name"))
        management.rename(self._database, self._work, stored.name, name)
        response.status = 201
        return serialize_frozen_study(get_study(self._database.optuna, study_id))

    def delete(self, _: Stock, study_id: int) -> Any:
        """Delete the study with its logs, checkpoints and weights."""
        if (stored := self._find_idle(study_id)).is_ours:
            management.delete(self._database, self._work, stored.name)
        else:
            optuna.delete_study(study_name=stored.name, storage=self._database.optuna)
        with self._looking:
            self._polls.pop(study_id, None)
        response.status = 204
        return ""

    def log(self, study_id: int, number: int) -> str:
        stored = self._find(study_id)
        if not 0 <= number < len(stored.trials):
            raise refusal(404, "There is no such trial.")
        response.content_type = "text/plain; charset=utf-8"
        return for_terminal(tables.log(stored, self._work, number))

    def overview(self, study_id: int) -> str:
        return overview.render(self._find(study_id), study_id)

    def _find(self, study_id: int) -> studies.StoredStudy:
        try:
            name = self._database.read(lambda _: self._database.optuna.get_study_name_from_id(study_id))
        except (KeyError, OverflowError):
            raise refusal(404, "There is no such study.") from None
        with self._looking:
            return studies.find(self._database, name, self._mirrors)

    def _polls_of(self, stored: studies.StoredStudy, study_id: int) -> Polls:
        identity = (
            stored.definition.uuid or f"{stored.name} {[one.datetime_start for one in stored.trials[:1]]}"
        )
        if study_id not in self._polls or self._polls[study_id].identity != identity:
            self._polls[study_id] = Polls(identity)
            self._forget()
        return self._polls[study_id]

    def _find_idle(self, study_id: int) -> studies.StoredStudy:
        if (stored := self._find(study_id)).workers:
            raise refusal(409, "This study has live workers; first run hpsearch stop.")
        if slurm.pending(self._work, stored.name):
            raise refusal(409, "This study has waiting Slurm jobs; first run hpsearch stop.")
        return stored


def _with_our_companion(stock: Stock) -> str:
    with (usual := stock()).body or nullcontext():
        response.set_header("Content-Security-Policy", usual.get_header("Content-Security-Policy"))
    page = (resources.files("optuna_dashboard") / "index.html").read_text("utf-8")
    ours = '<script src="/companion.js"></script><link rel="stylesheet" href="/companion.css">'
    return page.replace("</head>", f"{ours}</head>")


def _create(stock: Stock) -> Any:
    management.require_name(_sent("study_name"))
    return stock()


def _sent(key: str) -> Any:
    return request.json.get(key) if isinstance(request.json, dict) else None


def _script(compressed: bytes) -> bytes:
    response.content_type = "text/javascript; charset=utf-8"
    if "gzip" not in request.get_header("Accept-Encoding"):
        return gzip.decompress(compressed)
    response.set_header("Content-Encoding", "gzip")
    return compressed


def _with_reasons(handler: Stock) -> Stock:
    def handle(**arguments: Any) -> Any:
        try:
            return handler(**arguments)
        except HpsearchError as error:
            raise refusal(400 if isinstance(error, InputError) else 503, str(error)) from None

    return handle


def _without_server_side_plots(stock: Stock) -> Any:
    """Turn off the server's plots, which would be drawn from labels that `as_text` never sees."""
    return stock() | {"plotlypy_is_available": False}
