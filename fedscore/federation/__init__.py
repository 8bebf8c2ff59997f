"""How a coordinator asks sites and learns only totals: queries, rounds, messages and secure aggregation."""
