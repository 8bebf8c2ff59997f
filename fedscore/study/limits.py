"""The most that fedscore reads. Each is well above real use, and stops a wrong file before it fills the memory."""

MOST_TEXT_BYTES = 2_000_000_000
MOST_ROWS = 20_000_000
MOST_COLUMNS = 10_000
MOST_LEVELS = 1_000

MOST_WORKBOOK_BYTES = 500_000_000
"""Of a workbook once it is unzipped, and of a sheet's text."""
MOST_SHEET_CELLS = 20_000_000
MOST_SPARSE_CELLS, FEWEST_FILLED_SHARE = 1_000_000, 0.01
"""The cells of a sheet in which less than this share hold a value, as where one cell lies far from the table."""

MOST_TOML_BYTES = 10_000_000
MOST_NESTING = 32
"""Of the lists, tables and dotted keys in a TOML file."""
