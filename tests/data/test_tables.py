"""Parquet, xlsx and JSON."""

import gzip
import io
import json
from collections.abc import Iterable, Sequence

import openpyxl
import pandas as pd
import pytest

from hpsearch.data import json_items
from hpsearch.errors import InputError
from tests.data.samples import Desk, lines, reads

READS = reads(12, ["007", "NA", "1.0"])
FRAME = pd.DataFrame(READS, columns=["Sequence", "Label"])


def workbook(**sheets: Iterable[Sequence[object]]) -> bytes:
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    book.save(content := io.BytesIO())
    return content.getvalue()


FORMS = {
    "parquet": FRAME.to_parquet(row_group_size=5),
    "parquet, categories and an index": FRAME.astype("category").set_axis(list("abcdefghijkl")).to_parquet(),
    "parquet, gzipped": gzip.compress(FRAME.to_parquet()),
    "xlsx": workbook(reads=[("sequence", "label"), *READS]),
    "xlsx, no header": workbook(reads=READS),
    "xlsx, with titles, margin and notes": workbook(
        notes=[["Read me"], ["Made in May"]],
        reads=[["Our reads"], [], [None, "Label", "Sequence"], *([None, label, s] for s, label in READS)],
    ),
    "json array": FRAME.to_json(orient="records"),
    "json array, indented": FRAME.to_json(orient="records", indent=2),
    "json array of pairs": json.dumps(READS),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json lines of pairs": lines('["{s}", "{l}"]', READS),
    "json lines, nested extras": lines('{{"meta": {{"n": [{n}]}}, "label": "{l}", "seq": "{s}"}}\n', READS),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_file_reads_like_a_clean_one(desk: Desk, form: str) -> None:
    assert desk.read(FORMS[form]) == READS


def test_numbers_and_missing_values_as_labels(desk: Desk) -> None:
    rows = [("ACGTACGT", 0), ("ACGTACGA", 1.5), ("ACGTACGC", None), (None, 1.5)]
    expected = [("ACGTACGT", "0"), ("ACGTACGA", "1.5"), ("ACGTACGC", ""), ("", "1.5")]
    assert desk.read(workbook(a=[("sequence", "label"), *rows])) == expected
    assert desk.read(json.dumps([{"sequence": s, "label": label} for s, label in rows])) == expected
    assert desk.read(pd.DataFrame(rows, columns=["sequence", "label"]).to_parquet())[1:] == expected[1:]
    assert desk.read('{"sequence": "ACGT", "label": 1.50}') == [("ACGT", "1.50")]


def test_the_user_chooses_between_sheets(desk: Desk) -> None:
    content = workbook(first=READS[:6], second=READS[6:])
    with pytest.raises(InputError, match=r"'first', 'second'; set data\.sheet"):
        desk.read(content)
    assert desk.read(content, sheet="second") == READS[6:]


def test_a_sequence_that_excel_cut_short_is_reported(desk: Desk) -> None:
    store = desk.store(workbook(reads=[*READS, ("A" * 32_767, "NA")]))
    assert "row 13 has a cell of Excel's full" in next(store.notes())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FRAME.to_parquet()[:-20], "damaged or incomplete Parquet"),
        (FRAME.assign(Label=[[[1]]] * 12).to_parquet(), "'Label' should hold texts, numbers or lists"),
        (workbook(reads=READS)[:-50], "damaged workbook"),
        (workbook(reads=[*READS, ("AC%T", "NA")]), "row 13: '%'"),
        (FRAME.to_json(), "orient='records'"),
        (FRAME.to_json(orient="records", lines=True) + '{"Sequence": ACGT}\n', "line 13: is not valid JSON"),
        (FRAME.to_json(orient="records")[:-1], "ends inside the array"),
        ('{"sequence": "ACGT", "label": {"a": "b"}}', "line 1: 'label' should be a text, a number or a list"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_refused(desk: Desk, content: str | bytes, message: str) -> None:
    with pytest.raises(InputError, match=message):
        desk.read(content)


def test_json_items_come_before_the_file_has_been_read_to_its_end(desk: Desk) -> None:
    item = {"x": [1, 2.5], "text": "a" * 1000}
    items = json_items(desk.write("[" + f"{json.dumps(item)},\n" * 8000 + "oops]"))
    assert next(items) == item
    with pytest.raises(InputError, match="data, line 8001: is not valid JSON"):
        sum(1 for _ in items)


def test_json_from_python_may_have_nan_and_a_label_stays_as_it_was_typed(desk: Desk) -> None:
    content = '[{"sequence": "ACGT", "label": 1e3, "gc": NaN}, {"sequence": "ACGA", "label": NaN}]'
    assert desk.read(content) == [("ACGT", "1e3"), ("ACGA", "")]
