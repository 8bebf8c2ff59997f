"""Planning a study before any patient is read: its sample size, and what the privacy noise will cost."""
