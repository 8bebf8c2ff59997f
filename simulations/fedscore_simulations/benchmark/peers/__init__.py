"""The tools that fedscore is compared with. Each sees the pooled training rows, and learns from them alone."""
