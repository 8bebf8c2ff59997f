"""A sweep of default searches over many small and awkward cohorts, which looks for any that go wrong."""
