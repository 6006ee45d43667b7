"""This module gives a study the functions, classes and objects of a running script or notebook.

This run's trials get the objects themselves, as forks of the script. For later jobs and other workers, a
copy of each is pickled into the work folder, and is from then on named like code in a file.
"""

import importlib
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from hpsearch.api.script_uses import Uses, digest
from hpsearch.config import references
from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError
from hpsearch.memory.system import require_linux
from hpsearch.util.files import replacing
from hpsearch.worker import twin

KEYS = ("task", "objective", "sampler", "pruner")  # These keys of a study may hold an object.
_NO_FORKS = "Trials cannot be forks of this process, since"


def name_of(thing: Any) -> str:
    while isinstance(thing, partial):
        thing = thing.func
    name: str = getattr(thing, "__name__", type(thing).__name__)
    return name if name.isidentifier() else "objective"


def reference_to(key: str, thing: Any, folder: Path) -> str:
    name, is_for_trials = name_of(thing), key in ("task", "objective")
    uses = Uses(name, thing if is_for_trials else None)
    header = references.Header(
        python=sys.implementation.cache_tag,
        path=[str(Path(entry).absolute()) for entry in sys.path],
        modules=sorted(uses.modules),
        digests=uses.digests,
        boundless=uses.boundless,
        contents=uses.contents,
    )
    # A run that is refused for changed code must leave the study's own file as it is.
    version = digest(sorted([*uses.digests.items(), *uses.contents.items()]))
    path = folder / (version if is_for_trials else uuid.uuid4().hex) / f"{key}{references.PICKLED}"
    try:
        _write(path, header, thing, *([_surroundings(uses)] if is_for_trials else []))
    except OSError:
        raise
    except Exception as error:
        culprits = [used for used, value in uses.values.items() if used != name and not _pickles(value)]
        culprits.sort(key=lambda used: callable(uses.values[used]))  # A function only uses the true one.
        cause = f"{culprits[0]}, which it uses," if culprits else "it"
        why = f"{name} cannot be sent to other processes, since {cause} cannot be pickled ({error})"
        if key == "task":  # Its model must open without the script.
            raise InputError(f"task: {why}; make such things inside its methods") from None
        _write(path, header.model_copy(update={"why_no_copy": why}))
    if not is_for_trials:
        references.handed_over[f"{path}:{name}"] = thing
    return f"{path}:{name}"


@contextmanager
def twin_for(
    config: StudyConfig, objects: Mapping[str, Any], start_method: str, say: Callable[[str], None]
) -> Iterator[twin.Twin | None]:
    """Yield a twin of this process, if it has handed over the study's code and can have one."""
    thing = objects.get("task") or objects.get("objective")
    if not (thing and config.code and config.code_file):
        yield None
        return
    require_linux("running trials")
    if not (obstacle := twin.obstacle() if start_method == "fork" else f"start_method is {start_method!r}"):
        with twin.Twin({config.code: thing}) as made:
            yield made
        return
    if why := references.Header.read(config.code_file).why_no_copy:
        raise InputError(f"{_NO_FORKS} {obstacle}, and {why}; make such things inside the function")
    say(
        f"{_NO_FORKS} {obstacle}. They get its values, imports and PyTorch's settings; "
        f"register or set anything else inside {name_of(thing)}."
    )
    yield None


def _surroundings(uses: Uses) -> list[Callable[[], object]]:
    """Return the calls that make a fresh process like the script, as far as can be done from outside."""
    script = vars(sys.modules["__main__"])
    imported = [one.__name__ for one in script.values() if isinstance(one, ModuleType)]
    own = {name: value for name, value in uses.values.items() if name in script and script[name] is value}
    own |= {"__file__": script["__file__"]} if "__file__" in script else {}
    calls: list[Callable[[], object]] = [partial(references.pose_as_script, own, imported)]
    if "torch" in sys.modules:
        from hpsearch.devices.precision import present_settings

        calls += present_settings()
    return calls


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        """Lazy modules, such as `optuna.integration`, have types of their own."""
        if isinstance(thing, ModuleType) and type(thing) is not ModuleType and thing.__name__ in sys.modules:
            return importlib.import_module, (thing.__name__,)
        return super().reducer_override(thing)


def _write(path: Path, header: references.Header, *things: Any) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(header.model_dump_json().encode() + b"\n")
        pickler = _Pickler(file)
        for thing in things:
            pickler.dump(thing)


def _pickles(thing: Any) -> bool:
    try:
        _Pickler(SimpleNamespace(write=lambda _: None)).dump(thing)
    except Exception:
        return False
    return True
