import numpy as np
import pyarrow as pa
import pytest

from ruledsl import RuleError
from ruledsl.data.numbers import NumberArray
from ruledsl.files import delimited
from ruledsl.files.tables import read_sheet, read_table
from ruledsl.files.typed import python_cells

FLOATS = np.random.default_rng(0).normal(size=21_000).tolist()


def cells(table):
    column = table.columns[-1]
    return [column.values[code] if code >= 0 else None for code in column.codes]


def test_whole_numbers_are_integers():
    numbers = NumberArray(np.array([-0.0, 0.5, 2.0]))
    assert repr([*numbers, numbers[-1], *numbers[1:]]) == "[0, 0.5, 2, 2, 0.5, 2]"


@pytest.mark.parametrize("odd", [[], [None, np.nan, 3.0, -0.0, 1.234, 1e-9], [np.inf], [1e22]])
@pytest.mark.parametrize("keep_unknown", [False, True])
def test_stored_floats_are_read_as_their_texts_are(odd, keep_unknown):
    floats = [*odd, *FLOATS, *FLOATS[:5]]
    texts = python_cells(floats)
    stored = read_table(
        pa.table({"x": pa.chunked_array([floats[:9], floats[9:]])}), keep_unknown=keep_unknown
    )
    spelt = read_table({"x": np.array(texts.stripped())[texts.codes]}, keep_unknown=keep_unknown)
    assert repr(cells(stored)) == repr(cells(spelt))


def test_many_floats_are_kept_exactly_and_written_back():
    sheet = read_sheet({"x": FLOATS})
    assert isinstance(sheet.table().columns[0].values, NumberArray)
    assert cells(sheet.table()) == FLOATS
    assert list(map(float, sheet.to_csv().split()[1:])) == FLOATS


def test_one_odd_cell_among_many_fractions_is_located(write):
    path = write("t.csv", "k;x\n" + "".join(f"a;{x}\n" for x in [1, *FLOATS, "2,5"]))
    with pytest.raises(RuleError, match="some a comma") as caught:
        read_table(path)
    [fault] = caught.value.diagnostics
    assert (fault.related[0][0].line, fault.span.line) == (3, len(FLOATS) + 3)


def test_a_large_file_of_distinct_fractions_is_read_as_a_small_one_is(write, monkeypatch):
    floats = [*FLOATS, None, 2, *FLOATS[:5]]
    path = write("t.csv", "k,x\n" + "".join(f"a,{x or 'NA'}\n" for x in floats))
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 16)
    assert len(read_sheet(path).cells[1].texts) == len(floats)
    assert cells(read_table(path)) == floats


def test_a_large_file_of_nearly_distinct_ids_is_read_as_a_small_one_is(write, monkeypatch):
    ids = [*(f"p{n}" for n in range(40_000)), "p7", None]
    path = write("t.csv", "k,x\n" + "".join(f"a,{x or ''}\n" for x in ids))
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 16)
    assert len(read_sheet(path).cells[1].texts) == len(ids)
    table = read_table(path)
    assert cells(table) == ids and len(table.columns[1].values) == 40_000
