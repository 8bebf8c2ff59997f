"""Readers that turn a file or a data frame into a table of cells."""
