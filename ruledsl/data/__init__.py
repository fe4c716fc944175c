"""Tables and traces as values. Nothing here opens a file.

- `table` is a dictionary-encoded table, and `cells` decides what the text of a column stands for.
- `partitions` maps a function over data in parts, and `dataset` is a table in such parts.
- `trace` is a log of steps, made by `trace_builder` from texts or by `table_trace` from a table.
- `j_measure` scores a rule from its counts.
"""
