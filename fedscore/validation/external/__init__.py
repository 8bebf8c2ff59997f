"""External validation: how a score that was developed elsewhere does on a consortium's patients."""
