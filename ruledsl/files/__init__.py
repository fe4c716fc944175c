"""Reading and writing files.

- `rules` reads rule files, `config` their settings, and `traces` logs of steps. `atomic` writes.
- `tables` reads any table. `pieces` splits it, and `delimited` (CSV), `workbook` or `typed`
  (Parquet and data frames) reads each piece under its `header`, as a `sheet` of texts.
- `dictionaries` gives the pieces the same codes, and `spill` keeps them on disk.
- `fact_tables` reads the tables of `load` lines, and `baskets` shopping baskets.
- `opening` opens a data file and detects its format.
"""
