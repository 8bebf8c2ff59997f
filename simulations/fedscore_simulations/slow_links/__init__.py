"""How long a study takes over links with delay and loss, between Linux network namespaces."""
