import pytest

from benchmarks import chaos
from tests.harness import require_postgresql


@pytest.mark.parametrize("kind", [pytest.param("SQLite", marks=pytest.mark.slow), "PostgreSQL"])
def test_every_trial_finishes_once_through_kills_freezes_and_a_server_crash(kind):
    if kind == "PostgreSQL":
        require_postgresql()
    findings = chaos.measure(kind, workers=3, trials=15, strikes=1, lease=4, outage=1)
    assert chaos.faults(findings, 15) == {}
    assert (findings["workers killed"], findings["workers frozen"]) == (1, 1)
    assert findings["server crashes"] == (kind == "PostgreSQL")
    assert 6 <= findings["complete"] < 15
    assert findings["adopted"] >= 1
    assert findings["promotions"] >= 1
