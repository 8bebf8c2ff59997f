"""A score as one SELECT. `query` lays it out, `cells` reads the columns, and `arithmetic` writes the terms."""
