import csv
import gzip
import pickle
import random
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ruledsl
from ruledsl.data.dataset import value_counts
from ruledsl.diagnostics import RuleError
from ruledsl.files import dictionaries, pieces, spill
from ruledsl.files.sheet import Sheet
from ruledsl.files.tables import open_sheets, read_dataset, read_table

chance = random.Random(0)
NOTES = ["plain", "two\nlines", 'a "quote"\n', "x,y", ""]
COLUMNS = {
    "n": [f"{chance.gauss(0, 50):.4f}" for _ in range(600)],
    "note": [chance.choice(NOTES) for _ in range(600)],
    "id": [f"r{row}" for row in range(600)],
}
ROWS = list(zip(*COLUMNS.values(), strict=True))


def write_csv(path, rows, header=COLUMNS, opener=open):
    path.parent.mkdir(exist_ok=True, parents=True)
    with opener(path, "wt", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    for name, size in ("WHOLE_BYTES", 2000), ("PIECE_BYTES", 500), ("PIECE_CELLS", 300):
        monkeypatch.setattr(pieces, name, size)


def folder(root):
    for part in range(12):
        write_csv(root / f"parts/part-{part}.csv", ROWS[50 * part : 50 * part + 50])
    write_csv(root / "parts/part-99.csv", [])
    write_csv(root / "parts/part-3.csv", [r[::-1] for r in ROWS[150:200]], list(COLUMNS)[::-1])
    (root / "parts/_SUCCESS").write_text("done")
    return root / "parts"


def parquet(root, group):
    pq.write_table(pa.table(COLUMNS), root / "t.parquet", row_group_size=group)
    return root / "t.parquet"


SOURCES = {
    "folder": folder,
    "glob": lambda root: f"{folder(root)}/*",
    "large csv": lambda root: write_csv(root / "t.csv", ROWS),
    "large gzip": lambda root: write_csv(root / "t.csv.gz", ROWS, opener=gzip.open),
    "row groups": lambda root: parquet(root, 40),
    "one large row group": lambda root: parquet(root, 600),
}


def codes(dataset, index):
    return np.concatenate(list(dataset.parts.map(lambda part: part.columns[index].codes)))


@pytest.mark.parametrize("kind", SOURCES)
def test_parts_add_up_to_the_whole_table(tmp_path, kind):
    source, whole = SOURCES[kind](tmp_path), read_dataset(COLUMNS)
    dataset = read_dataset(source)
    assert len(dataset.parts) > 5
    assert dataset.rows == 600
    for index, column in enumerate(whole.header.columns):
        assert dataset.header.columns[index].values == column.values
        assert (dataset.counts[index] == whole.counts[index]).all()
        assert (codes(dataset, index) == codes(whole, index)).all()
        assert (read_table(source).columns[index].codes == codes(whole, index)).all()
    written = open_sheets(source).map(lambda sheet: sheet.to_csv(header=sheet.first))
    assert b"".join(written) == next(open_sheets(COLUMNS).map(Sheet.to_csv))


def test_each_part_may_get_an_argument_of_its_own(tmp_path):
    parts = read_dataset(folder(tmp_path)).parts
    kept = parts.keep(lambda part, shared, own: shared + own, 100, each=range(len(parts)))
    assert list(kept.map(int)) == list(range(100, 100 + len(parts)))


def test_an_inch_mark_does_not_move_a_cut_into_a_quoted_cell(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + '5",x\n' + 'y,"p\nq\nr"\n' * 400)
    dataset = read_dataset(tmp_path / "t.csv")
    assert (dataset.rows, dataset.header.columns[1].values) == (401, ("p\nq\nr", "x"))


def test_hive_folders_are_columns(tmp_path):
    for year in "2020", "__HIVE_DEFAULT_PARTITION__":
        write_csv(tmp_path / f"year={year}/city=New%20York/0.csv", [["x"]], ["a"])
    for source in tmp_path, f"{tmp_path}/*/*/*.csv":
        values = {c.name: c.values for c in read_dataset(source).header.columns}
        assert values == {"a": ("x",), "year": (2020,), "city": ("New York",)}


def test_faults_name_their_file_and_line(tmp_path):
    path = write_csv(tmp_path / "t.csv", [["a", "b", "c"]] * 900 + [["a"]])
    with pytest.raises(RuleError, match=r"t\.csv:902:1.*ragged"):
        read_dataset(path)
    write_csv(folder(tmp_path) / "part-5.csv", [["1", "x"]], ["n", "note"])
    with pytest.raises(RuleError, match=r"part-5\.csv:1:1.*differ.*in id"):
        read_dataset(tmp_path / "parts")
    with pytest.raises(RuleError, match="no tables here"):
        read_dataset(f"{tmp_path}/*.parquet")


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(dictionaries, "MOST_BOXED", 10)
    monkeypatch.setattr(dictionaries, "BUCKET_VALUES", 40)
    for module in dictionaries, spill:
        monkeypatch.setattr(module, "PAGE_VALUES", 7)


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize("keep_unknown", [False, True])
def test_long_dictionaries_are_merged_exactly(tmp_path, keep_unknown):
    draw = random.Random(1)
    odd = ["", "pending", 2**63, 2**63 + 1, -(10**400), 0, 7]
    rows = [
        [draw.gauss(0, 1), n, f"u{draw.randrange(300)}", draw.choice([*odd, *range(n)]), ""]
        for n in range(600)
    ]
    for part, (start, stop) in enumerate(pairwise([0, 1, 1, 250, 270, 600])):
        write_csv(tmp_path / f"parts/{part}.csv", rows[start:stop], "abcde")
    whole = read_table(write_csv(tmp_path / "t.csv", rows, "abcde"), keep_unknown=keep_unknown)
    data = read_dataset(tmp_path / "parts", keep_unknown=keep_unknown)
    for index, column in enumerate(whole.columns):
        values = data.header.columns[index].values
        assert repr(tuple(values)) == repr(column.values)
        assert tuple(values[3:-5][::-2]) == column.values[3:-5][::-2]
        assert pickle.loads(pickle.dumps(values[5:])) == column.values[5:]
        assert (codes(data, index) == column.codes).all()
        assert (data.counts[index] == value_counts(column)).all()


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize("options", [{"top": 5}, {"cv": 2}, {"combine": "evidence"}])
def test_rules_from_long_dictionaries_are_those_of_the_whole_table(tmp_path, options):
    labels = [["Yes", "yes"][n % 2] if float(x) > 12 else "no" for n, (x, *_) in enumerate(ROWS)]
    columns = {**COLUMNS, "y": labels}
    path = write_csv(tmp_path / "t.csv", zip(*columns.values(), strict=True), columns)
    parts, whole = (ruledsl.learn(source, target="y", **options) for source in (path, columns))
    assert "n >= 12" in str(whole)
    assert str(parts) == str(whole)
