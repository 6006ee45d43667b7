import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hpsearch.util.text import aligned, for_markdown, for_plot, for_spreadsheet, for_terminal

JOINER = "\u2060"


def test_a_terminal_gets_no_control_character():
    assert for_terminal("é\x1b[2J\r\u202e\tb\n") == "é\\x1b[2J\\r\\u202e\tb\n"


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx", "\rx", "-1+1"])
def test_a_formula_gets_an_apostrophe(cell):
    assert for_spreadsheet(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-1", "+2.5", "-1e-3", "a=b", "", -1, None])
def test_numbers_and_words_are_left_alone(cell):
    assert for_spreadsheet(cell) == cell


@given(st.text("\\`*_[]()<>&~|#!-+=.:/@;1aw \n").filter(str.strip))
@example("1.")
def test_markdown_shows_the_text_and_nothing_else(text):
    opening, inline, _ = MarkdownIt().enable(["strikethrough", "table"]).parse(for_markdown(text))
    assert opening.type == "paragraph_open"
    assert [token.type for token in inline.children] == ["text"]
    assert inline.children[0].content.replace(JOINER, "") == " ".join(text.split())


@pytest.mark.parametrize("address", ["https://a.example", "WWW.a.example", "me@a.example"])
def test_markdown_gets_no_bare_link(address):
    assert address not in for_markdown(address)
    assert for_markdown(address).replace(JOINER, "") == address


def test_a_plot_gets_no_tag_and_plain_text_is_unchanged():
    assert for_plot("<b>&lt;%{x}</b>").split(JOINER) == ["<", "b>&", "lt;%", "{x}<", "/b>"]
    assert for_plot("a < 5% & b") == "a < 5% & b"


def test_columns_line_up_with_wide_letters_and_line_ends():
    assert aligned([["名前", "x"], ["a\nb", "y"], ["c", ""]]) == "名前  x\na\\nb  y\nc"
