import csv
import datetime
import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruledsl
from ruledsl.data.table import Column
from ruledsl.diagnostics import RuleError
from ruledsl.files.tables import locate, read_sheet, read_table

CLEAN = 'name,height,code,city\nann,1.65,007,"Paris, TX"\nbob,?,012,Köln\neve,2,113,\n'
CELLS = {
    "name": ["ann", "bob", "eve"],
    "height": [1.65, None, 2],
    "code": ["007", "012", 113],
    "city": ["Paris, TX", "Köln", None],
}
SEMICOLONS = "name;height;code;city\nann;1,65;007;Paris, TX\nbob;?;012;Köln\neve;2;113;\n"
TYPED = CELLS | {"code": ["007", "012", "113"]}


def cells(table):
    return {c.name: [c.values[i] if i >= 0 else None for i in c.codes] for c in table.columns}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "stated separator": "sep=;\n" + SEMICOLONS,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": "People\n" + CLEAN,
    "padded title": "People,,,\n,,,\n" + CLEAN,
    "title with a comma": "People, by height\nExported today\n\n" + CLEAN,
    "title with two commas": "People, by height, in May\n\n" + CLEAN,
    "remarks": "# exported today, by ann\n# in metres\n" + CLEAN,
    "title over semicolons": "People, by height\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\nbob", "\n\n,,,\nbob") + "\n  \n",
    "short empty rows": CLEAN.replace("\nbob", "\n \n,\nbob"),
    "stray spaces": CLEAN.replace(",", " , ").replace("Paris ,  TX", "Paris, TX"),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separator on the header": CLEAN.replace("\n", ",\n", 1),
    "decomposed letters": CLEAN.replace("ö", "o\u0308"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them(saved, form):
    assert cells(read_table(saved(SAVED_AS[form]))) == CELLS


def test_parquet_and_frames(tmp_path):
    pq.write_table(pa.table(TYPED), tmp_path / "t.parquet")
    pd.DataFrame(TYPED, index=[7, 3, 5]).to_parquet(tmp_path / "indexed.parquet")
    rows = [dict(zip(CELLS, row, strict=True)) for row in zip(*CELLS.values(), strict=True)]
    frames = [pa.table(TYPED), pl.DataFrame(TYPED), pd.DataFrame(TYPED), pd.DataFrame(CELLS)]
    frames += [pd.DataFrame(TYPED).astype("category"), pd.DataFrame(TYPED).convert_dtypes()]
    frames += [pl.DataFrame(TYPED).cast({"city": pl.Categorical, "height": pl.Float32})]
    for source in [*tmp_path.iterdir(), *frames, CELLS, rows]:
        assert cells(read_table(source)) == CELLS


def test_typed_cells_are_spelt_as_in_a_csv_file():
    frame = pd.DataFrame(
        {
            "flag": [True, False],
            "day": pd.to_datetime(["2020-01-02", None]),
            "id": [12345678901234567890123, 2**63 - 1],
            "kind": pd.Categorical(["a", "a"], ["unused", "a"]),
            "band": pd.cut([1, 3], [0, 2, 4]),
            "nothing": [None, None],
        }
    )
    table = read_table(frame)
    assert cells(table) == {
        "flag": ["true", "false"],
        "day": ["2020-01-02", None],
        "id": [12345678901234567890123, 2**63 - 1],
        "kind": ["a", "a"],
        "band": ["(0, 2]", "(2, 4]"],
        "nothing": [None, None],
    }
    assert table.columns[3].values == ("a",)


def test_a_frame_keeps_its_empty_rows():
    assert cells(read_table({"a": [None, 1]})) == {"a": [None, 1]}
    assert len(read_table(pd.DataFrame({"a": []}))) == 0


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet()
    for row in [["People"], [], [*CELLS, "born", "ok"], []]:
        sheet.append([None, *row])
    for row in zip(*CELLS.values(), strict=True):
        sheet.append([None, *row, datetime.date(2001, 2, 3), True])
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert cells(table) == CELLS | {"born": ["2001-02-03"] * 3, "ok": ["true"] * 3}
    assert locate(table, 1).line == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1.234,5;a\n2.000;b\n", [1234.5, 2000]),
        ("x;y\n1,234;0,5\n2;1\n", [1.234, 2]),
        ("x,y\n1.234,a\n2,b\n", [1.234, 2]),
        ("x;y\n1,5;a\nn/a;b\n", [1.5, None]),
        ("x;y\n1\u00a0234,5;a\n\u22122;b\n", [1234.5, -2]),
        ("x;y\n1,2,3;a\n1,2;b\n", ["1,2,3", "1,2"]),
        ('x,y\n"1,234.5",a\n"2,000",b\n', [1234.5, 2000]),
        ('x,y\n"1,2",a\n3,b\n', [1.2, 3]),
        ("x\n4\n4.0\n4e0\n", [4, 4, 4]),
        ("x\n9007199254740993\n9007199254740992\n", [2**53 + 1, 2**53]),
        ("x\na;b\nc\nd\n", ["a;b", "c", "d"]),
        ("x,y\nx,y\ny,z\n", ["x", "y"]),
        ("x,a,b,c\nx,a,b,c\nc,x,a,b\n", ["x", "c"]),
        ("x;w, kg;h, m\n3;1,5;2,5\n", [3]),
        ("x,2019,2020\na,1,2\n", ["a"]),
        ('x,y\n5",a\n"two\nlines",b\n', ['5"', "two\nlines"]),
    ],
)
def test_cells(saved, text, expected):
    assert cells(read_table(saved(text)))["x"] == expected


LONG = "a,b\n" + "SECRET,y\n" * 20_000


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        ("", "no-rows", 1),
        ("Title\n\na,b\n\n", "no-rows", 3),
        ('{"state": ["SECRET(a, b)"], "action": "go"}\n', "not-a-table", 1),
        ("a,b,a\nSECRET,2,3\n", "duplicate-header", 1),
        (",a\n0,SECRET\n0,y\n", "missing-header", 1),
        ("a,\nSECRET,y\n", "missing-header", 1),
        ("a,,c\nSECRET,y,z\n", "missing-header", 1),
        ("3,7\n4,5\n", "missing-header", 1),
        ("5.1,3.5,SECRET\n4.9,3.0,SECRET\n", "missing-header", 1),
        ("sunny,hot,high,SECRET\nsunny,hot,high,SECRET\nrain,mild,low,no\n", "missing-header", 1),
        ("a,b,c\nx,y,z\nSECRET,y\nx,y,z\n", "ragged-row", 3),
        ('a,b\n"x\ny",z\n\nSECRET,y,z\n', "ragged-row", 5),
        ("a,b\n1,SECRET,y\n2,x,y\n", "ragged-row", 2),
        (LONG + "x\n", "ragged-row", 20_002),
        ('a,b\nx,y\nx,"SECRET\nx,y\n', "open-quote", 3),
        ('a,b\nx,"SECRET\nx,"y"\n', "open-quote", 2),
        ("a,b\nx,y\nSECRETé,y\n".encode("latin-1"), "encoding", 3),
        ((LONG + "é,y\n").encode("latin-1"), "encoding", 20_002),
        ("a,b\nx,y\n".encode("utf-16"), "encoding", 1),
        ("a\tb\n2\tx\n1,234\ty\n", "ambiguous-number", 3),
        ("a;b\n1,5;1.234\n", "ambiguous-number", 2),
        (gzip.compress(LONG.encode(), mtime=0)[:-20], "unreadable", 1),
        (b"PAR1\x15 SECRET", "unreadable", 1),
        (b"PK\x03\x04 SECRET", "unreadable", 1),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_faults_name_the_cause_and_line_but_no_cell(saved, content, code, line):
    with pytest.raises(RuleError) as caught:
        read_table(saved(content))
    [diagnostic] = caught.value.diagnostics
    assert (diagnostic.code, diagnostic.span.line) == (code, line)
    assert diagnostic.hint
    assert "SECRET" not in str(diagnostic)


@pytest.mark.parametrize(
    "source",
    [{"a": "39", "b": "no"}, {"a": 39}, {"a": {0: 39}}, pd.Series([1.5]), pl.Series([1.5])],
    ids=["texts", "a number", "dicts", "pandas series", "polars series"],
)
def test_a_row_or_a_column_alone_is_not_a_table(source):
    with pytest.raises(RuleError, match="not-a-table"):
        read_table(source)


def test_an_empty_frame_has_nothing_to_learn_from():
    with pytest.raises(RuleError, match="no-rows"):
        ruledsl.learn(pd.DataFrame({"a": [], "b": []}))


def test_a_plus_is_a_sign_but_not_in_a_phone_number(saved):
    change, phone = read_table(saved("change,phone\n+2,+4420\n-1.5,+331\n")).columns
    assert (change.values, phone.values) == ((-1.5, 2), ("+331", "+4420"))


def test_a_missing_file_gets_a_suggestion(saved):
    with pytest.raises(RuleError, match=r"did you mean table\.csv"):
        read_table(saved(CLEAN).with_name("tabel.csv"))


def test_keep_unknown(saved):
    assert cells(read_table(saved(CLEAN), keep_unknown=True))["height"] == [1.65, "?", 2]
    some = cells(read_table(saved(CLEAN), keep_unknown={"city"}))
    assert (some["height"], some["city"][2]) == (CELLS["height"], "?")


def test_rows_are_located_past_titles_empty_rows_and_quoted_newlines(saved):
    table = read_table(saved('Title\n\na,b\n"x\ny",1\n,\n\nz,2\n'))
    assert [locate(table, row).line for row in (0, 1)] == [4, 8]


def test_cells_are_written_back_unchanged(saved):
    sheet = read_sheet(saved('a,b\n4.0,?\n007,"x, ""y""\nz"\n'))
    extra = Column("c, d", ("p,q", 0.5), np.array([-1, 0], np.int8))
    assert sheet.to_csv([extra]) == b'a,b,"c, d"\n4.0,?,\n007,"x, ""y""\nz","p,q"\n'


def test_a_long_table_is_written_back_unchanged():
    path = Path(__file__).parents[2] / "benchmarks/data/tables/mushroom.csv"
    assert read_sheet(path).to_csv() == path.read_bytes()


def test_a_csv_file_loads_no_pandas(saved):
    code = "import sys; from ruledsl.files.tables import *; sheet = read_sheet(sys.argv[1]);"
    code += "sheet.to_csv(sheet.table().columns); sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, saved(CLEAN + ",,,\n")], check=True)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text('ab ,;\t"\né', max_size=4)] * 2), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_writes_is_read(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("k", "p", "q"), *(("r", *r) for r in rows)])
    path = Path(tmp_path_factory.getbasetemp(), "written.csv")
    path.write_bytes(text.getvalue().encode())
    read = cells(read_table(path))
    assert [read["p"], read["q"]] == [[row[i].strip() or None for row in rows] for i in (0, 1)]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*(bytes([b]) for b in b'ab1.,,;"\n\n\r \t\xff\0'), b"sep=;"])))
def test_any_bytes_give_a_table_or_a_diagnostic(tmp_path_factory, pieces):
    path = Path(tmp_path_factory.getbasetemp(), "fuzzed.csv")
    path.write_bytes(b"".join(pieces))
    try:
        table = read_table(path)
    except RuleError as error:
        assert error.diagnostics[0].span.path == str(path)
    else:
        assert locate(table, len(table) - 1).line > len(table)


def test_a_space_before_a_quote_is_skipped_after_any_line_end(write):
    for end in "\n", "\r":
        assert cells(read_table(write("t.csv", f'p{end} "a b"{end}c{end}'))) == {"p": ["a b", "c"]}
