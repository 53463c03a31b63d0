"""Learners: datapaths, losses and controllers, each a small function that is traced."""
