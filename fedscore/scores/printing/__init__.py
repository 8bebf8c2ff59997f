"""A score in words: its items, its paragraphs and tables, and plain text."""
