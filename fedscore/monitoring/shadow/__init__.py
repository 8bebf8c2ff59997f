"""The shadow of a deployed score: a model that learns from every batch, and from which updates are taken."""
