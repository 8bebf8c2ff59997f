"""The study file, reading tables, and checking a table against the study."""
