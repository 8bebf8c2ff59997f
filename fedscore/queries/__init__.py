"""Each query with how one site answers it, and the one scheduler of rounds."""
