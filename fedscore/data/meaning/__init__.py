"""What a column stands for. `init`, `check` and the estimators all ask here, and refuse what is in doubt."""
