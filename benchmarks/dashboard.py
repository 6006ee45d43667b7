"""What a poll of the dashboard costs, beside one of optuna-dashboard's own.

python -m benchmarks.dashboard [--trials 1500]

The made-up trials have 11 parameters and 20 reports. Every tenth is paused, and one is running.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path
from wsgiref.types import WSGIApplication
from wsgiref.util import setup_testing_defaults

import optuna_dashboard

from hpsearch.reports.dashboard.app import application
from hpsearch.reports.dashboard.guard import Guard
from hpsearch.storage import schema
from hpsearch.util.text import aligned
from tests.reports import made_up


def poll(app: WSGIApplication, query: str) -> tuple[float, bytes]:
    environment, began = {"PATH_INFO": "/api/studies/1", "QUERY_STRING": query}, time.process_time()
    setup_testing_defaults(environment)
    answer = b"".join(app(environment, lambda *_: None))
    return time.process_time() - began, answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1500)
    rng = random.Random(0)
    trials = [
        made_up.trial(
            *((None, "paused") if number % 10 == 3 else (rng.random(), "complete")),
            params={f"p{index}": rng.uniform(1e-4, 1) for index in range(11)},
            curve=[rng.random() for _ in range(20)],
        )
        for number in range(parser.parse_args().trials - 1)
    ]
    rows = [["", "first poll, CPU s", "later polls, CPU s", "later polls, KB"]]
    with tempfile.TemporaryDirectory() as folder:
        result = made_up.study(Path(folder), [*trials, made_up.trial(outcome="running")])
        idle = {
            "study": result.stored.definition.uuid,
            "generation": 1,
            "expires": 0,
            "needs": 0,
            "history": "",
        }
        leases = [idle | {"number": number} for number in range(3, len(trials), 10)]
        result.database.run(lambda connection: connection.execute(schema.leases.insert(), leases))
        storage, stock = result.database.optuna, optuna_dashboard.wsgi(result.database.optuna)
        ours = application(result.database, result.work, Guard())
        for name, app in ("hpsearch", ours), ("optuna-dashboard", stock):
            first, answer = poll(app, "after=0")
            later = []
            for step in range(5):
                storage.set_trial_intermediate_value(result.stored.trials[-1]._trial_id, step, rng.random())
                stock._inmemory_cache._trials_cache.clear()  # which lasts no longer than between two polls
                seconds, answer = poll(
                    app,
                    f"after={3 if app is stock else len(trials)}&since={json.loads(answer).get('revision')}",
                )
                later.append(seconds)
            rows.append(
                [name, f"{first:.2f}", f"{statistics.median(later):.3f}", f"{len(answer) / 1000:,.0f}"]
            )
    print(aligned(rows))


if __name__ == "__main__":
    main()
