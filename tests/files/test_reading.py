import datetime
import decimal
import json

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import ruledsl
from ruledsl import ReadOptions, RuleError
from ruledsl.commands.group import cli
from ruledsl.files import delimited, pieces
from ruledsl.files.tables import read_dataset, read_sheet, read_table


def values(source, **options):
    return {c.name: c.values for c in read_table(source, ReadOptions(**options)).columns}


def run(*args, typed=None):
    return CliRunner().invoke(cli, list(map(str, args)), input=typed)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_named_and_then_read(tmp_path, monkeypatch, encoding):
    path = tmp_path / "t.csv"
    path.write_text("a,b\n" + "Köln,€\n" * 300, encoding)
    with pytest.raises(RuleError, match="--encoding"):
        read_table(path)
    assert values(path, encoding=encoding) == {"a": ("Köln",), "b": ("€",)}
    monkeypatch.setattr(pieces, "WHOLE_BYTES", 500)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 500)
    assert read_dataset(path, options=ReadOptions(encoding=encoding)).rows == 300
    step = {"state": [], "action": "öffne", "next": ["Auf"]}
    path.with_name("t.jsonl").write_text(
        (json.dumps(step, ensure_ascii=False) + "\n") * 30, encoding
    )
    assert "öffne" in run("learn", path.with_name("t.jsonl"), "--encoding", encoding).stdout


def test_a_wrong_encoding_is_located(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"a,b\nx,y\n\x81,y\n")
    with pytest.raises(RuleError, match=r"t\.csv:3:1.*not CP1252"):
        values(tmp_path / "t.csv", encoding="cp1252")
    assert run("learn", tmp_path / "t.csv", "--encoding", "base64").exit_code == 2


def test_options_reach_load_lines_and_data_everywhere(write):
    data = write("t.csv", "who;pay\nann;950\nbob;1.200\n")
    kb = write("kb.rules", 'load Pay from "t.csv"\nforall p n. Pay(p, n) & n > 1000 -> Rich(p)\n')
    assert "ambiguous-number" in run("infer", kb).stderr
    assert "Rich(bob)" in run("infer", kb, "--decimal", "comma").stdout
    assert "ambiguous" not in run("lint", kb, "--decimal", "comma").output
    assert "Rich(bob)" in run("repl", kb, "--decimal", "comma", typed=":reload\n:infer\n").stdout
    assert "Rich(bob)" in run("repl", typed=f":load {kb} --decimal comma\n:infer\n").stdout
    assert run("repl", typed=f":learn {data} --decimal comma\n").exit_code == 0
    base = ruledsl.parse("pay > 1000 -> Rich", reading=ReadOptions(decimal="comma"))
    assert base.add("A -> B").infer(data=data, query="Rich")["Rich.decision"] == [None, True]


@pytest.mark.parametrize(
    "text",
    [
        "ann,bob\nbob,cy\n",
        "ann,bob\n" + "cy,di\n" * 900 + "di,ann\n",
        "n1,n2\nn30,n4\n",
        "ann,2025-01-01\nbob,2024-02-03\n",
        "ann@x.org,red\nbob@y.com,blue\n",
    ],
)
def test_a_loaded_table_needs_its_header(write, text):
    write("k.csv", text)
    with pytest.raises(RuleError, match="missing-header"):
        ruledsl.load(write("kb.rules", 'load Knows from "k.csv"'))


@pytest.mark.parametrize("name", ["settings", "a.txt", ".a.csv", ".private/a.csv", "link.csv"])
def test_load_reads_only_tables_that_are_not_hidden(tmp_path, name):
    home = tmp_path / ".work"
    (home / ".private").mkdir(parents=True)
    (home / "link.csv").symlink_to(home / "settings")
    for file in "settings", "a.txt", ".a.csv", ".private/a.csv", "fine.csv":
        (home / file).write_text("a\nSECRET\n")
    assert ruledsl.parse('load S from "fine.csv"', str(home / "kb.rules")).program.tables
    with pytest.raises(RuleError, match="be loaded") as caught:
        ruledsl.parse(f'load S from "{name}"', str(home / "kb.rules"))
    assert "SECRET" not in str(caught.value)


def test_a_row_of_totals_is_named(write):
    with pytest.raises(RuleError, match=r"t\.csv:4:1.*total-row"):
        read_table(write("t.csv", "a,b,c\nx,1,p\ny,2,q\nTotal,3,\n,,\n"))
    assert len(read_table(write("t.csv", "loss,b\nTotal,1\nPartial,2\nTotal,3\n"))) == 3


@pytest.mark.parametrize("label_in_index", [False, True])
def test_totals_are_refused_in_frames_and_parquet(tmp_path, monkeypatch, label_in_index):
    frame = pd.DataFrame({"a": ["x", "y", "Total"], "b": [1.5, 2, 3.5], "c": [1, 2, None]})
    frame = frame.set_index("a").rename_axis(None) if label_in_index else frame
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=1)
    monkeypatch.setattr(pieces, "PIECE_CELLS", 3)
    for source in frame, tmp_path / "t.parquet":
        for read in read_table, read_dataset:
            with pytest.raises(RuleError, match=r":3:1.*total-row"):
                read(source)
    frame.iloc[[0, 2, 1]].to_parquet(tmp_path / "t.parquet", row_group_size=2)
    assert read_dataset(tmp_path / "t.parquet").rows == 3


def test_numbered_headings_are_a_header(write):
    write("k.csv", "person1,person2\np1,p2\np3,p4\n")
    assert ruledsl.load(write("kb.rules", 'load Knows from "k.csv"')).program.tables


def test_dollars_and_pounds_come_in_thousands(write):
    text = 'a,b\n"$22,000","-£1,500"\n$950,"£2,250"\n'
    assert values(write("t.csv", text)) == {"a": (950, 22000), "b": (-1500, 2250)}
    for doubtful in 'a,b\n"€1,859",x\n', "a;b\n$1,859;x\n", 'a,b\n"$1,859","2,5"\n':
        with pytest.raises(RuleError, match="ambiguous-number"):
            values(write("t.csv", doubtful))


@pytest.mark.parametrize("text", ["A,B\nyes,p\n,\nyes,q\n,\n", "A\nyes\n\nyes\n\n"])
def test_a_blank_row_keeps_its_place_with_no_decision(write, text):
    kb, path = ruledsl.parse("-0.1-> H\nA -0.9-> H"), write("t.csv", text)
    assert kb.infer(data=path, query="H")["H.decision"] == [True, None, True]
    assert len(read_table(path)) == 2


def test_row_labels_are_written_back_but_are_no_variable(write):
    path = write("t.csv", '"","a"\n"1","x"\n"2","y"\n')
    assert values(path) == {"a": ("x", "y")}
    assert read_sheet(path).to_csv() == b",a\n1,x\n2,y\n"


def test_a_quoted_line_break_is_read_alike_in_a_crlf_file(tmp_path):
    (tmp_path / "t.csv").write_bytes(b'"a\r\nb",c\r\n"x\r\ny",z\r\n')
    assert values(tmp_path / "t.csv") == {"a\nb": ("x\ny",), "c": ("z",)}


def test_text_that_was_guarded_from_spreadsheets_comes_back(tmp_path):
    cells = {"=a": ["=1+1", "@x", "'=2", "-x", "'plain"], "b": ["p"] * 5}
    (tmp_path / "t.csv").write_bytes(read_sheet(cells).to_csv())
    assert values(tmp_path / "t.csv") == values(cells)


def test_arrow_reads_from_memory_that_python_does_not_own():
    data = bytearray(b"a,b")
    buffer = delimited._arrow_copy(memoryview(data))
    data.clear()  # this fails while Arrow holds a view of it
    assert buffer.to_pybytes() == b"a,b"


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.active.append([" "])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_other_sheets_are_named_and_can_be_chosen(tmp_path):
    path = workbook(tmp_path / "t.xlsx", May=[["a", "b"], [1, 2]], June=[["a", "b"], [3, 1.234]])
    assert values(path)["a"] == (1,)
    assert "June" in read_table(path).warnings[0].message
    assert values(path, sheet="June", decimal="comma") == {"a": (3,), "b": (1.234,)}
    with pytest.raises(RuleError, match="did you mean June"):
        values(path, sheet="june")
    with pytest.raises(RuleError, match=r"t\.xlsx#SHEET"):
        ruledsl.parse('load T from "t.xlsx"', str(tmp_path / "kb.rules"))


def test_a_formula_with_no_value_is_named(tmp_path):
    path = workbook(tmp_path / "t.xlsx", May=[["a", "b"], [1, 2], [1, "=A3*2"]])
    with pytest.raises(RuleError, match=r"t\.xlsx:3:1.*B3 has a formula"):
        read_table(path)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_delta_encoded_parquet(tmp_path, encoding):
    path = tmp_path / "t.parquet"
    pq.write_table(
        pa.table({"a": ["x", "y"]}), path, use_dictionary=False, column_encoding=encoding
    )
    assert values(path) == {"a": ("x", "y")}


def test_rare_types_are_read():
    small = getattr(pa, "decimal32", pa.decimal128)(5, 3)
    assert values(pa.table({"a": pa.array([decimal.Decimal("1.250")], small)})) == {"a": (1.25,)}
    frame = pl.DataFrame({"a": pl.Series([2**100], dtype=pl.Int128), "b": ["x"]})
    frame = frame.with_columns(c=datetime.date(2025, 6, 1), d=pl.col("b").cast(pl.Categorical))
    assert values(frame) == {"a": (2**100,), "b": ("x",), "c": ("2025-06-01",), "d": ("x",)}


def test_types_that_cannot_be_read_are_named(tmp_path):
    with pytest.raises(RuleError, match="column day"):
        read_table(pa.table({"day": pa.array([4_000_000], pa.date32())}))
    months = pd.DataFrame({"m": pd.period_range("2020-01", periods=2, freq="M")})
    assert values(months) == {"m": ("2020-01", "2020-02")}
    months.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(RuleError, match="column m holds pandas periods"):
        read_table(tmp_path / "t.parquet")


def test_a_percentage_is_not_taken_for_a_probability(write):
    write("k.csv", "who,probability\nann,0.5%\n")
    with pytest.raises(RuleError, match="not a probability"):
        ruledsl.load(write("kb.rules", 'load Ill from "k.csv"'))


def test_the_nearest_configuration_settles_how_a_table_is_read(write):
    table = write("data/t.csv", "")
    table.write_text("id;Pay;Day\nKöln;1.200;1/2/2025\n", "cp1252")
    rules = write("k.rules", 'load Town from "data/t.csv" by id')
    assert "--encoding cp1252" in run("lint", rules).output
    write("ruledsl.toml", 'encoding = "cp1252"\ndecimal = "comma"\ndate-order = "dmy"\n')
    expected = {"id": ("Köln",), "Pay": (1200,), "Day": ("2025-02-01",)}
    assert values(table) == values(table.parent) == expected
    assert run("lint", rules).exit_code == 0
    assert values(table, decimal="point")["Pay"] == (1.2,)
    with pytest.raises(RuleError, match="not UTF-8"):
        values(table, encoding="utf-8")
    write("ruledsl.toml", '\ndecimal = "dot"\n')
    with pytest.raises(RuleError, match=r'ruledsl\.toml:2:.*"point" or "comma"'):
        values(table)


def test_fit_keeps_the_frames_that_stand_in_for_files():
    kb = ruledsl.parse('load Cat from "cats.csv"\n-0.5-> A', tables={"cats.csv": {"x": ["tom"]}})
    assert "-0.75-> A" in kb.fit({"A": [1, 1, 1, 0]}).to_text()


@pytest.mark.parametrize(
    ("last", "code"),
    [("\ufeffa,b,c", "duplicate-header"), ("Total (300),-,9", "total-row")],
)
def test_a_last_row_that_is_no_data_is_named(write, last, code):
    with pytest.raises(RuleError, match=rf":302:1.*{code}"):
        read_table(write("t.csv", "a,b,c\n" + "x,y,1\n" * 300 + last))


def test_a_first_fact_is_not_lost_as_a_header(write):
    write("k.csv", "ann,bob,2\ncy,dee,3\n")
    with pytest.raises(RuleError, match="missing-header"):
        ruledsl.load(write("k.rules", 'load Owes from "k.csv"'))
    write("k.csv", "ann\ncy\n")
    kb = ruledsl.load(write("k.rules", 'load Smokes from "k.csv"\nKnows(ann, bob)'))
    assert [warning.code for warning in kb.cautions()] == ["fact-as-header"]
