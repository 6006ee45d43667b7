"""A program written from the released manual finds all that it used. Later releases may only add."""

import json
from pathlib import Path

import pytest

from tests.compatibility import public_face

RELEASED = json.loads((Path(__file__).parent / "release_b9d08cc/public_face.json").read_text())


def assert_takes_the_same_calls(released, now):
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
    members = dict.fromkeys(dir(public_face.python_names()[name]))  # an attribute may have become a property
    assert released["fields"].items() <= (members | now["fields"]).items()
    assert released["members"].keys() <= now["members"].keys()
    for member, arguments in released["members"].items():
        if arguments is not None:
            assert_takes_the_same_calls(arguments, now["members"][member])


@pytest.mark.parametrize("words", RELEASED["commands"])
def test_a_command_keeps_its_arguments_and_flags(words):
    released, now = RELEASED["commands"][words], public_face.commands()[words]
    assert now["arguments"] == released["arguments"]
    assert {flag: now["flags"].get(flag) for flag in released["flags"]} == released["flags"]
    assert not [flag for flag, takes in now["flags"].items() if takes["required"]]
