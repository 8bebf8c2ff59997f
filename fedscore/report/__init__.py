"""The report: one page, and its figures, made only from what `validation.json` and the scores hold."""
