"""Many patients: a table in, and their predictions out."""
