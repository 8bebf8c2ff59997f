"""The work that a coordinator is given: its kinds, its queue, and the journal from which it resumes."""
