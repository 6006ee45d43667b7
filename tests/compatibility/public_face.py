"""What a program may rely on, as plain data that can be compared between two releases."""

import enum
import inspect
import pkgutil
import re

import pydantic
import typer

import hpsearch
import hpsearch.data
from hpsearch.cli import app

_BY_PATH = ["hpsearch.data_options:DataOptions", "hpsearch.tasks.cnn.task:SequenceClassifier"]


def python_names():
    references = [
        f"{module.__name__}:{name}" for module in (hpsearch, hpsearch.data) for name in module.__all__
    ]
    found = {reference: pkgutil.resolve_name(reference) for reference in references + _BY_PATH}
    return found | {f"Task.{name}": hpsearch.Task.__annotations__[name] for name in ("study", "device")}


def describe(thing):
    if not isinstance(thing, type):
        return {"arguments": arguments(thing)}
    members = {name: inspect.getattr_static(thing, name) for name in dir(thing) if _is_ours(thing, name)}
    return {
        "bases": [
            base.__name__ for base in thing.__mro__[1:] if base.__module__.startswith(("hps", "built"))
        ],
        "fields": fields(thing),
        "members": {
            name: arguments(getattr(thing, name))
            if inspect.isroutine(getattr(thing, name)) and not hasattr(member, "attrname")
            else None
            for name, member in members.items()
        },
    }


def documented(thing, manual):
    """Describe it without the members and fields that the manual never names."""
    found, words = (
        describe(thing),
        set(re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", manual.replace("```", "`"))))),
    )
    for part in found.keys() & {"fields", "members"}:
        names = [name for name in found[part] if name.rpartition(".")[2] in words or name.startswith("__")]
        found[part] = {name: found[part][name] for name in names}
    return found


def arguments(function):
    """[name, kind, default] of each, with "required" for no default."""
    return [
        [
            name,
            parameter.kind.name,
            "required" if parameter.default is parameter.empty else _plain(parameter.default),
        ]
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def fields(kind):
    """Each one's default, by dotted name where a table holds another."""
    if not issubclass(kind, pydantic.BaseModel):
        annotated = [name for base in reversed(kind.__mro__) for name in inspect.get_annotations(base)]
        assigned = re.findall(r"self\.(\w+)(?=[^=\n(]* = )", inspect.getsource(kind))
        return {name: None for name in annotated + assigned if not name.startswith("_")}
    found = {}
    for name, field in kind.model_fields.items():
        found[name] = "required" if field.is_required() else _plain(field.default)
        for inner in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if isinstance(inner, type) and issubclass(inner, pydantic.BaseModel):
                found |= {f"{name}.{key}": default for key, default in fields(inner).items()}
    return found


def commands(command=None, words="hpsearch"):
    """For each command, its arguments in order and its flags, with what each takes."""
    command = command or typer.main.get_command(app)
    own = {"arguments": [], "flags": {}}
    for parameter in command.params:
        takes = {
            "default": _plain(parameter.default),
            "required": parameter.required,
            "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
            "repeats": parameter.multiple,
            "variable": parameter.envvar,
        }
        if parameter.param_type_name == "argument":
            own["arguments"].append(takes)
        else:
            own["flags"] |= dict.fromkeys(parameter.opts, takes)
    found = {words: own}
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{words} {name}")
    return found


def json_keys(value, prefix=""):
    """Every path of keys in a JSON value."""
    if isinstance(value, list):
        return {path for item in value for path in json_keys(item, prefix)}
    if not isinstance(value, dict):
        return set()
    return {
        path for key, item in value.items() for path in (prefix + key, *json_keys(item, f"{prefix}{key}."))
    }


def _is_ours(kind, name):
    owner = next(base for base in kind.__mro__ if name in vars(base))
    generated = name.startswith("model_") or (name == "__init__" and not _is_built_by_users(kind))
    wanted = name in ("__init__", "__len__", "__getitem__", "__iter__", "__enter__", "__contains__")
    return owner.__module__.startswith("hpsearch") and not generated and (wanted or not name.startswith("_"))


def _is_built_by_users(kind):
    """A model, a trial and a result come from hpsearch; how they are made is its own affair."""
    return kind.__name__ not in ("Model", "Trial", "Result")


def _plain(default):
    if isinstance(default, pydantic.BaseModel):
        return "table"
    return (
        default
        if isinstance(default, bool | int | float | None)
        else str(default.value if isinstance(default, enum.Enum) else default)
    )
