"""The most that fedscore reads. Each is well above real use, and stops a wrong file before it fills the memory."""

MOST_TEXT_BYTES = 2_000_000_000
MOST_ROWS = 20_000_000
MOST_COLUMNS = 10_000
MOST_LEVELS = 1_000
