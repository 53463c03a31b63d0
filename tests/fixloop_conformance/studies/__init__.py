"""Drift, verdicts and stored results."""
