"""A program written from the released manual finds all that it used. Later releases may only add."""

import json
from pathlib import Path

import pytest

from tests.compatibility import public_face
from tests.support import ROOT

RELEASED = json.loads((Path(__file__).parent / "release_b9d08cc/public_face.json").read_text())
GIVEN_UP = {"rules", "set_system_attr"}


def has_an_upgrade_step(name):
    name = name.rpartition(".")[2]
    return name in GIVEN_UP and f"`{name}" in (ROOT / "CHANGELOG.md").read_text()


def assert_takes_the_same_calls(released, now):
    released, now = ([[name, kind, str(default)] for name, kind, default in one] for one in (released, now))
    positional = [argument for argument in released if argument[1] != "KEYWORD_ONLY"]
    assert now[: len(positional)] == positional
    assert [argument for argument in released if argument not in now] == []
    assert [name for name, _, default in now if default == "required"] == [
        name for name, _, default in released if default == "required"
    ]


@pytest.mark.parametrize("name", RELEASED["python"])
def test_a_python_name_keeps_its_members_and_arguments(name):
    released, now = RELEASED["python"][name], public_face.describe(public_face.python_names()[name])
    if "arguments" in released:
        return assert_takes_the_same_calls(released["arguments"], now["arguments"])
    assert set(released["bases"]) - {"Message"} <= set(now["bases"])
    # A member may now be inherited, and an attribute may have become a property.
    at_hand = dict.fromkeys(dir(public_face.python_names()[name]))
    fields = {key: default for key, default in released["fields"].items() if not has_an_upgrade_step(key)}
    assert fields.items() <= (at_hand | now["fields"]).items()
    assert all(member in at_hand or has_an_upgrade_step(member) for member in released["members"])
    for member, arguments in released["members"].items():
        if arguments is not None and member in now["members"]:
            assert_takes_the_same_calls(arguments, now["members"][member])


@pytest.mark.parametrize("words", RELEASED["commands"])
def test_a_command_keeps_its_arguments_and_flags(words):
    released, now = RELEASED["commands"][words], public_face.commands()[words]
    assert now["arguments"] == released["arguments"]
    assert {flag: now["flags"].get(flag) for flag in released["flags"]} == released["flags"]
    assert not [flag for flag, takes in now["flags"].items() if takes["required"]]
