"""The pages' forms: their fields as first shown, what is read from them, and the keeping of what was typed."""
