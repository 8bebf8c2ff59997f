"""Develop a clinical risk score across hospitals without sharing a patient's row."""
