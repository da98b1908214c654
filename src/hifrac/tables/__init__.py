"""Files and in-memory tables to and from Arrow batches, with no astronomy in them.

`source` opens any table, and `writing` writes one, by way of `atomic`. `arrow` says how a table is held in between,
and `numbers` and `units` read its cells and units. `new_columns` adds a command's results, `memory` hands them back in
the caller's kind of table, and `display` shows them. `large` is for what need not fit in memory. The other modules are
the formats, of which plain text takes three: `text_layout`, `text_rows` and `text_reader`.
"""
