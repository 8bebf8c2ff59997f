"""Newton's method on totals."""
