"""One patient: how the score comes about, what it could be, and which items matter."""
