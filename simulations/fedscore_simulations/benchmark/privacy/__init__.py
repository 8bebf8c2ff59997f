"""The privacy benchmark: what the noise costs a whole study, and how that compares with other private models."""
