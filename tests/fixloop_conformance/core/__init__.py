"""Formats, the training step, controllers and logs: what any implementation can be held to."""
