"""Risk trees, which print as a flowchart and convert to a card."""
