"""Tables and traces as values. Nothing here opens a file.

- `table` is a dictionary-encoded table. `column_types` decides what each column holds, from the
  `notations` that its cells fit and the user's `options`, and `cells` encodes it. A long dictionary
  of `numbers` stays in an array.
- `cleaning` evens out the `spellings` of one word in a finished column or trace.
- `partitions` maps a function over data in parts, and `dataset` is a table in such parts.
- `baskets` is a sparse table of yes/no items.
- `trace` is a log of steps, made by `trace_builder` from texts or by `table_trace` from a table,
  whose `trace_columns` have roles.
- `assignments` reads a dict of values as a state or as facts.
- `j_measure` scores a rule from its counts.
"""
