"""How each kind of outcome is entered in a noised table, and how its figures are read from one."""
