"""`doctor` checks this machine."""

import json

from hpsearch.cli.options import HERE, AsJson, Devices, Place, StartMethod
from hpsearch.cli.output import exit_on_signal, show, tell
from hpsearch.errors import HpsearchError
from hpsearch.paths import WorkFolder
from hpsearch.util.units import count


def doctor(
    devices: Devices = "auto",
    start_method: StartMethod = "fork",
    as_json: AsJson = False,
    place: Place = HERE,
) -> None:
    """Check this machine, and try each promise on each device."""
    from hpsearch.api.doctor import examine
    from hpsearch.reports.findings import diagnosis_text
    from hpsearch.worker.session import Hardware

    tell("Checking; this takes about a minute.")
    with exit_on_signal(""):
        parts = examine(WorkFolder(place.workdir), place.storage, Hardware(devices, None, start_method))
    found = {name: [finding._asdict() for finding in findings] for name, findings in parts.items()}
    show(json.dumps(found, indent=2) if as_json else diagnosis_text(found))
    if problems := sum(bool(finding.advice) for findings in parts.values() for finding in findings):
        raise HpsearchError(f"found {count(problems, 'problem')}")
    tell("All is well.")
