"""Holds an implementation to the oracle, and says where the two first differ."""
