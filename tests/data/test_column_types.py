import pytest

import ruledsl
from ruledsl import ReadOptions, RuleError
from ruledsl.files import pieces
from ruledsl.files.tables import open_sheets, read_dataset, read_table


def column(table, place=1):
    found = table.columns[place]
    return [found.values[code] if code >= 0 else None for code in found.codes]


@pytest.fixture
def table(write):
    def table(cells, name="x", separator=";", file="t.csv"):
        rows = (f'r{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
        return write(file, f"k{separator}{name}\n" + "".join(rows))

    return table


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["04", "17", "00"], [4, 17, 0]),
        (["+17", "3"], [17, 3]),
        (["1,7", "1.200"], [1.7, 1200]),
        (["$2,301.00", "-$5", "($1.50)"], [2301, -5, -1.5]),
        (["2301,00 €", "0"], [2301, 0]),
        (["2 301", "12"], [2301, 12]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["1,5", "2", "pending"], [1.5, 2, "pending"]),
        (["1", "NA", "N/A", "null", "#N/A"], [1, None, None, None, None]),
        (["yes", "NA", "No"], ["yes", None, "No"]),
        (["\uff11\uff12", "#DIV/0!"], [12, None]),
        (["Y", "N/a", "N"], ["Y", None, "N"]),
        (["3", "n.a.", "#SPILL!"], [3, None, None]),
        (["31.12.25", "NaT"], ["2025-12-31", None]),
        (["USD 1,200.50", "USD 3"], [1200.5, 3]),
        (["3,5 EUR", "12 EUR"], [3.5, 12]),
        (["EU", "NA"], ["EU", "NA"]),
        (["007", "04", "12"], ["007", "04", 12]),
        (["04", "4"], ["04", 4]),
        (["+4420123456", "+331234567"], ["+4420123456", "+331234567"]),
        (["$5", "5 €"], ["$5", "5 €"]),
        (["12%", "0.5"], ["12%", 0.5]),
        (["31/12/2024", "1/2/25", "NA"], ["2024-12-31", "2025-02-01", None]),
        (["12/31/2024 1:05 PM", "1/2/2025"], ["2024-12-31 13:05:00", "2025-01-02"]),
        (["01.02.2025", "3 Feb 2025", "May 4, 2025"], ["2025-02-01", "2025-02-03", "2025-05-04"]),
        (["2025-06-01T08:30+02:00", "2025/6/2"], ["2025-06-01 06:30:00", "2025-06-02"]),
        (["douse", "DOUSE", "douse"], ["douse"] * 3),
        (["AA", "Aa", "aa", "AaBb", "AABB"], ["AA", "Aa", "aa", "AaBb", "AABB"]),
    ],
)
def test_a_column_has_one_type(table, cells, expected, separator):
    assert column(read_table(table(cells, separator=separator))) == expected


def test_a_column_named_as_an_identifier_keeps_its_spelling(table):
    assert column(read_table(table(["04", "17"], "store_id"))) == ["04", 17]


def test_a_column_says_that_it_holds_dates(table):
    names, days = read_table(table(["2 Jan 2025", "", "1 Feb 2024"])).columns
    assert (names.dates, days.dates, days.values) == (False, True, ("2024-02-01", "2025-01-02"))


@pytest.mark.parametrize(
    ("cells", "code", "option", "expected"),
    [
        (["950", "1.200"], "ambiguous-number", {"decimal": "comma"}, 1200),
        (["950", "1.200"], "ambiguous-number", {"decimal": "point"}, 1.2),
        (["950", "1,200"], "ambiguous-number", {"decimal": "point"}, 1200),
        (["1.5", "1,5"], "ambiguous-number", {"decimal": "comma"}, 1.5),
        (["1/1/2025", "1/2/2025"], "ambiguous-date", {"date_order": "mdy"}, "2025-01-02"),
        (["1/13/2025", "13/1/2025"], "ambiguous-date", {"date_order": "dmy"}, "2025-01-13"),
    ],
)
def test_two_readings_are_refused_until_an_option_settles_them(
    table, cells, code, option, expected
):
    with pytest.raises(RuleError) as caught:
        read_table(table(cells))
    [fault] = caught.value.diagnostics
    assert (fault.code, fault.span.line) == (code, 3)
    assert all(f"--{name.replace('_', '-')} {v}" in fault.hint for name, v in option.items())
    assert column(read_table(table(cells), ReadOptions(**option)))[1] == expected


def test_stored_numbers_are_never_read_again():
    table = read_table({"a": ["1,5"], "b": [1.234]}, ReadOptions(decimal="comma"))
    assert (column(table, 0), column(table, 1)) == ([1.5], [1.234])


def readings(source):
    parts = open_sheets(source).map(lambda sheet: column(sheet.table()))
    data = read_dataset(source)
    coded = data.parts.map(
        lambda part: column(data.header.with_codes(c.codes for c in part.columns))
    )
    return [column(read_table(source)), next(parts), next(coded)]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [("1.200", "2,5", 1200), ("NA", "EU", "NA"), ("NA", "2", None), ("04", "007", "04")],
)
def test_the_last_part_settles_the_first(table, tmp_path, monkeypatch, first, last, expected):
    table([first] * 200, file="1.csv")
    table([last], file="2.csv")
    assert [cells[0] for cells in readings(tmp_path)] == [expected] * 3
    monkeypatch.setattr(pieces, "WHOLE_BYTES", 500)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 500)
    assert [cells[0] for cells in readings(table([first] * 200 + [last]))] == [expected] * 3


def test_a_doubt_in_a_later_part_is_located(table, tmp_path):
    table(["950"], file="1.csv")
    table(["3", "1.200"], file="2.csv")
    for read in read_table, read_dataset:
        with pytest.raises(RuleError, match=r"2\.csv:3:1.*ambiguous-number"):
            read(tmp_path)


def test_a_column_that_is_not_used_may_have_two_readings(write):
    path = write("t.csv", "A,B,day\n" + "yes,yes,1/2/2025\nno,no,1/2/2025\n" * 9)
    assert ruledsl.learn(path, ignore="day").program.belief_rules
    assert ruledsl.parse("A -> B").score(path).rows == 18


def test_values_that_rules_name_keep_their_spelling(table):
    kb = ruledsl.parse('x = "04" -> Hit\nx = "NA" -> Hit\nx = douse -> Hit')
    for cells in ["04", "NA"], ["DOUSE", "DOUSE", "douse"]:
        assert kb.infer(data=table(cells), query="Hit")["Hit.decision"] == [True] * len(cells)


def test_merged_letter_case_is_noted(write):
    path = write("t.csv", "a,b\n" + "douse,p\nDOUSE,p\nwait,q\ndouse,p\n" * 5)
    for learned in ruledsl.learn(path), ruledsl.learn(path, action="a"):
        assert "douse for DOUSE" in "".join(map(str, learned.warnings))
        assert "DOUSE" not in "".join(map(str, learned.statements))


def test_many_numbers_are_read_as_a_few_are(table):
    cells = ["NA", "", " -0.25\u00a0", "1e-3", *map(str, range(6000))]
    assert column(read_table(table(cells))) == [None, None, -0.25, 0.001, *range(6000)]


def test_commas_between_cells_speak_for_a_decimal_point_unless_the_cells_do_not(table):
    assert column(read_table(table(["950.000", "1.200"], separator=","))) == [950, 1.2]
    assert column(read_table(table(["950", "1.234"], separator=","))) == [950, 1.234]
    with pytest.raises(RuleError, match="ambiguous-number"):
        read_table(table(["950", "1.200"], separator=","))
