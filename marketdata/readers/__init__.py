"""Reads prices, tapes of weights and membership tables from files, as people and vendors save them.

A price file goes through these steps. Each makes one type from the one before.

| Makes | Which is | Start at | Settings that it obeys |
|---|---|---|---|
| `DataFile` | One table's bytes, unpacked or joined from parts | `data_files.py` | |
| `Grid` | The cells in those bytes, with no meaning yet | `formats/registry.py` | `encoding`, `sheet` |
| `DatedTable` | A header and its dated rows | `dated_tables.py` | `table`, `headings`, `date_*`, `time_zone` |
| `TableLayout` | Which columns hold which symbol's fields | `layouts.py` | `symbol_column`, `price_column` |
| `Series` | One symbol's numbers, in order of date | `extraction.py` | `decimal`, `values` |
| `Catalog` | The series of all the files, by symbol | `catalog.py` | `files` |

`prices.read_prices` takes one file as far as its series, and `catalog.read_files` does so for every file. A study then
calls `Catalog.select`, which checks the series that it asks for and joins them into `Bars` (`assembly.py`). Prices
are checked only then, so a fault in a symbol or a year that the study does not use cannot stop it.

`weights.py` reads a tape and `datasets.py` a dataset from a `DatedTable`. `membership.py` reads a membership table from
a `Grid`.

Where a file can be read in two ways, it is refused, and the error names the setting (`ReadSettings`) that decides.

To read something new:

- A file format: write a function from bytes to grids, and add it to `formats.registry.FORMATS`.
- A layout: write a function that recognises it, and add it to `layouts.LAYOUT_FINDERS`.
- Another word for a column: add it to `vocabulary.py`.
- A price field: add it to `prereg.protocol.spec.fields`. It is read from the column headed with its name.

Nothing is imported here, so that `vocabulary` and `series` can be used without loading pyarrow.
"""
