"""Adapters that aim the suite at other implementations."""
