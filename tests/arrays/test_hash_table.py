import numpy as np

from ruledsl.arrays.hash_table import HashTable


def test_rows_are_numbered_as_a_dict_would_tell_them_apart():
    rng, table, known = np.random.default_rng(0), HashTable(3), {}
    for size in (0, 1, 50, 3000, 200):
        rows = rng.integers(-6, 6, (size, 3)) << 58
        assert table.find(rows).tolist() == [known.get(tuple(row), -1) for row in rows]
        numbers, fresh = table.add(rows)
        assert numbers[fresh].tolist() == list(range(len(known), len(table)))
        known.update(zip(map(tuple, rows), numbers.tolist(), strict=True))
        assert len(known) == len(table)
        assert (table.rows[numbers] == rows).all()
