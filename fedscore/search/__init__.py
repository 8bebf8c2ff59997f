"""The coordinator's side of the search: the grid, selection, rounding and recombination."""
