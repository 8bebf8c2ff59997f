"""Reading a column's cells as numbers, levels or dates."""
