"""Cards, formulas and regressions as one kind of object; the front that holds them; and their files."""
