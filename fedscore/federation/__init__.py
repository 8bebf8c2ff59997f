"""Federated computation: queries, rounds, signed messages and secure aggregation. The coordinator learns totals."""
