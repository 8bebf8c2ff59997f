"""Patients' data: reading tables, checking them against a study, and drafting a study from one."""
