import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ruledsl.data.cells import as_yes_no, read_column
from ruledsl.files.tables import read_table
from ruledsl.syntax.constants import constant

NUMERALS = st.from_regex(r"-?[0-9]{1,17}(\.[0-9]{1,20})?(e-?[0-9]{1,3})?|\?|x|", fullmatch=True)


def test_yes_no_cells():
    [column, other] = read_table({"a": ["YES", "0", "True", None], "b": [1, 0, 2, 1]}).columns
    assert as_yes_no(column).codes.tolist() == [0, 1, 0, -1]
    assert as_yes_no(other) is None


@settings(derandomize=True, deadline=None)
@given(st.lists(NUMERALS, min_size=1, max_size=4))
def test_a_column_reads_each_cell_as_a_rules_file_does(texts):
    column = read_column("a", texts, np.arange(len(texts)), False)
    read = [column.values[code] if code >= 0 else None for code in column.codes]
    assert repr(read) == repr([None if text in "?" else constant(text) for text in texts])
