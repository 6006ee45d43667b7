"""The manual's links lead somewhere, and its Python reference leaves out no public name."""

import re
from pathlib import Path

import pytest

import hpsearch
import hpsearch.data
from hpsearch.cli import demo
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link: str, page: Path) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


@pytest.mark.parametrize("module", [hpsearch, hpsearch.data], ids=lambda module: module.__name__)
def test_every_public_name_is_in_the_python_reference(module):
    mentioned = re.findall(r"`(?:hpsearch\.)?(\w+)[^`]*`", prose(ROOT / "docs/python.md"))
    assert sorted(set(module.__all__) - set(mentioned)) == []


def test_the_readme_opens_with_the_objective_that_the_demo_runs():
    assert demo.OBJECTIVE in (ROOT / "README.md").read_text()


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
