"""fedscore beside the best tools that see the pooled rows, and at scale."""
