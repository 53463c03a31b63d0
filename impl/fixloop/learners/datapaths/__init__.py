"""Datapaths: the order of a step's casts. Each is written as a user's own would be."""
