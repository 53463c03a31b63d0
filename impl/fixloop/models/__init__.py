"""Trained networks, read from the files that other tools write."""
