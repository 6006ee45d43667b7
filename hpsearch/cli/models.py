"""`probe`, `refit`, `evaluate`, `predict`, `explain` and `export` each run one model."""

import json
import shlex
import shutil
import sys
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpsearch.cli.options import HERE, NO_LIMITS, AsJson, Limits, Name, Place, Settings, name_and
from hpsearch.cli.output import exit_on_signal, show, tell
from hpsearch.errors import HpsearchError, InputError
from hpsearch.memory.system import require_linux
from hpsearch.paths import destination
from hpsearch.util.files import scratch_folder
from hpsearch.util.units import count

if TYPE_CHECKING:
    from hpsearch.api.model_choice import ChosenModel
    from hpsearch.worker.session import Session

TrialNumber = Annotated[
    int | None, typer.Option("--trial", metavar="N", help="This trial, not the refit or the best.")
]
Top = Annotated[
    int | None,
    typer.Option(metavar="K", min=1, help="An ensemble of the K best trials, as they were trained."),
]
ModelFolder = Annotated[
    Path | None, typer.Option("--model", metavar="DIR", help="An exported model, not a study's.")
]
Raw = Annotated[bool, typer.Option("--raw", help="Do not guard cells against spreadsheets.")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Run the task code in an exported model.")]


class SplitName(StrEnum):
    test = auto()
    validation = auto()


def probe(
    study: Annotated[Path, typer.Argument(help="A study file, or a data file for the default study.")],
    settings: Settings = None,
    as_json: AsJson = False,
    limits: Limits = NO_LIMITS,
    place: Place = HERE,
) -> None:
    """Show what fits on this device and where the memory goes; rehearse the task."""
    from hpsearch.api.probe import probe
    from hpsearch.config.load import parse_settings, read_study
    from hpsearch.reports.findings import probe_text

    require_linux("hpsearch probe")
    config = read_study(study, parse_settings(settings or []))
    with exit_on_signal(""), _device(place, limits) as session:
        findings = probe(session, config)
    show(json.dumps(findings, indent=2) if as_json else "\n\n".join(map(probe_text, findings)))
    if not findings[-1]["fits"]:
        raise HpsearchError(
            "nothing in the space fits; give it more memory, a smaller model or shorter examples"
        )


def refit(
    name: Name = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="An ensemble of the K best trials.")] = 1,
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, help="Train each with N seeds, and show the spread.")
    ] = 1,
    trial: Annotated[int | None, typer.Option(metavar="N", help="This trial, not the best.")] = None,
    limits: Limits = NO_LIMITS,
    place: Place = HERE,
) -> None:
    """Train the best parameters on the training and validation data together."""
    from hpsearch.api import models
    from hpsearch.reports.findings import spread_text

    require_linux("hpsearch refit")
    stored = place.load(name).stored
    with exit_on_signal("The same command goes on."), _device(place, limits) as session:
        model = models.refit(session, stored, top, seeds, trial)
        try:
            spread = (
                f"On the test split. {spread_text(models.evaluate(session, model, None))}\n"
                if seeds > 1
                else ""
            )
        except InputError:
            spread = "There is no test split to show the spread on; evaluate --data FILE shows it.\n"
    show(f"{spread}evaluate, predict and export now use {model.origin}.")
    show(f"Next: {place.command('evaluate', stored.name)}")


def evaluate(
    name: Name = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A labelled file, instead of a split.")
    ] = None,
    split: Annotated[SplitName, typer.Option(help="One of the study's own.")] = SplitName.test,
    as_json: AsJson = False,
    trial: TrialNumber = None,
    top: Top = None,
    model: ModelFolder = None,
    trust_code: TrustCode = False,
    limits: Limits = NO_LIMITS,
    place: Place = HERE,
) -> None:
    """Show the model's metrics on the test split, or on a file."""
    from hpsearch.api import models
    from hpsearch.reports.findings import evaluation_text

    require_linux("hpsearch evaluate")
    chosen = _choose(name, trial, top, model, trust_code, place)
    if split is SplitName.validation and data is None and chosen.is_refit:
        tell("warning: a refit has trained on the validation split, so these figures flatter it")
    with exit_on_signal(""), _device(place, limits) as session:
        found = models.evaluate(session, chosen, data, "test" if split is SplitName.test else "validation")
    show(json.dumps(found, indent=2) if as_json else evaluation_text(found))


def predict(
    arguments: Annotated[list[str], typer.Argument(metavar="[NAME] FILE")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT.csv", help="By default, standard output.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class or label.")
    ] = False,
    raw: Raw = False,
    trial: TrialNumber = None,
    top: Top = None,
    model: ModelFolder = None,
    trust_code: TrustCode = False,
    limits: Limits = NO_LIMITS,
    place: Place = HERE,
) -> None:
    """Write a CSV row for each record of a file: its id and the prediction."""
    from hpsearch.api import models

    require_linux("hpsearch predict", ", or in Python hpsearch.load_model(DIR).predict(FILE)")
    name, data = name_and(arguments, "FILE")
    output = output and destination(output)
    chosen = _choose(name, trial, top, model, trust_code, place)
    with exit_on_signal("Nothing was written."), scratch_folder() as scratch:
        # A pipe or a device such as /dev/stdout cannot be replaced by a finished file.
        streamed = output is None or (output.exists() and not output.is_file() and not output.is_dir())
        target = output if output and not streamed else scratch / "predictions.csv"
        with _device(place, limits) as session:
            rows = models.predict(session, chosen, Path(data), target, probabilities, raw)
        if not streamed:
            return tell(f"Wrote {count(rows, 'row')} to {output}.")
        with (
            target.open("rb") as table,
            output.open("wb") if output else nullcontext(sys.stdout.buffer) as sink,
        ):
            shutil.copyfileobj(table, sink)


def explain(
    arguments: Annotated[list[str], typer.Argument(metavar="[NAME] FILE")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.csv", help="The page goes beside it, as OUT.html.")
    ] = Path("explanation.csv"),
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="This class, label or number, not the predicted.")
    ] = None,
    raw: Raw = False,
    trial: TrialNumber = None,
    top: Top = None,
    model: ModelFolder = None,
    trust_code: TrustCode = False,
    limits: Limits = NO_LIMITS,
    place: Place = HERE,
) -> None:
    """Show which letters matter: what each change of one does to each record's prediction."""
    from hpsearch.api import models

    require_linux("hpsearch explain", ", or in Python hpsearch.load_model(DIR).explain(FILE)")
    name, data = name_and(arguments, "FILE")
    chosen = _choose(name, trial, top, model, trust_code, place)
    with exit_on_signal("Nothing was written."), _device(place, limits) as session:
        table, page = models.explain(session, chosen, Path(data), destination(output), label or [], raw)
    show(f"Wrote {table} and {page}")


def export(
    arguments: Annotated[list[str], typer.Argument(metavar="[NAME] DIR")],
    trial: TrialNumber = None,
    top: Top = None,
    place: Place = HERE,
) -> None:
    """Write the model to a folder that opens anywhere, with no database and no pickle."""
    from hpsearch.api import models

    name, given = name_and(arguments, "DIR")
    folder = destination(given)
    if not (result := place.load(name)).stored.definition.kind.keeps_models:
        number = models.export_files(result.stored, result.work, folder, trial, top)
        return show(f"Wrote {folder}, with the files of trial {number}")
    chosen = _choose(name, trial, top, None, False, place)
    with exit_on_signal("Nothing was written."):
        models.export(chosen, folder, lambda: _device(place, Limits("cpu")))
    words = ["predict", "--model", str(folder), *(["--trust-code"] if chosen.config.task else []), "FILE"]
    show(f"Wrote {folder}\nNext: hpsearch {shlex.join(words)}")


def _choose(
    name: str | None,
    trial: int | None,
    top: int | None,
    folder: Path | None,
    trust_code: bool,
    place: Place,
) -> "ChosenModel":
    from hpsearch.api.model_choice import from_folder, from_study

    if folder and (name or top or trial is not None):
        raise InputError("--model takes the place of a study's name, of --trial and of --top")
    if folder:
        chosen = from_folder(folder, trust_code)
    else:
        result = place.load(name)
        chosen = from_study(result.stored, result.work, trial, top)
    tell(f"Using {chosen.origin}.")
    return chosen


def _device(place: Place, limits: Limits) -> AbstractContextManager["Session"]:
    from hpsearch.api import places
    from hpsearch.worker.session import Hardware

    return places.working(place.workdir, Hardware(**vars(limits)), quiet=False, alone=True)
